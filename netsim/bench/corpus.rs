//! Texts of 1 KiB that read like agents' mail: lines of this project's docs and code, shuffled.

use pairtask::broker::credentials;
use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};

pub struct Corpus(Vec<String>, StdRng);

impl Corpus {
    pub fn new() -> Self {
        let mut lines = Vec::new();
        for folder in ["docs", "src/broker", "src/node"] {
            let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
            let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
            for text in files.filter_map(|file| std::fs::read_to_string(file).ok()) {
                lines.extend(text.lines().map(String::from));
            }
        }
        lines.sort();
        Self(lines, StdRng::seed_from_u64(1))
    }

    pub fn texts(&mut self, count: usize) -> Vec<String> {
        let text = || {
            let mut text = String::new();
            while text.len() < 1024 {
                text.extend([self.0.choose(&mut self.1).unwrap().trim(), "\n"]);
            }
            text.truncate(text.floor_char_boundary(1024));
            text
        };
        // Now and then two lines together look like a credential, and would be held.
        let is_clean = |text: &String| credentials::scan("message", 1, text.as_bytes()).is_empty();
        std::iter::repeat_with(text).filter(is_clean).take(count).collect()
    }
}
