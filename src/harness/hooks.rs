//! What the hooks of a client do.
