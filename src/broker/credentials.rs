//! Finds what looks like a credential.
