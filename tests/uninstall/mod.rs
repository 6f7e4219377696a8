//! `kubectl uninstall`.
