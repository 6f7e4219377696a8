//! `kubectl tfclean`.
