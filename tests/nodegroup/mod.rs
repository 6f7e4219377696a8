//! `kubectl nodegroup`.
