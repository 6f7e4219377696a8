//! What all plugins share, tried through `kubectl tfclean`.
