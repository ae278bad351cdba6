//! Git repositories, through git2.
