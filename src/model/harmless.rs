//! Text that can do nothing to a terminal.

/// `text` as it can safely be printed.
pub fn harmless(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), |c| c.escape_default().to_string())
}

/// Spells out control characters, and those that reorder or break lines unseen.
pub fn escape(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && !matches!(c, '\n' | '\t')) {
            escaped.push_str(&spell(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
