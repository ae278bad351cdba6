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
        // A model reads these, where a person sees nothing.
        let hides = matches!(c, '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{e0000}'..='\u{e01ef}');
        if reorders || hides || (c.is_control() && !matches!(c, '\n' | '\t')) {
            escaped.push_str(&spell(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
