//! Lines text up in columns, by the width that a terminal gives each character.

use console::{Alignment, measure_text_width, pad_str};

/// Returns how many cells of a terminal the text takes.
pub fn width(text: &str) -> usize {
    measure_text_width(text)
}

/// Adds spaces until the text takes `width` cells. A wider text stays whole.
pub fn pad(text: &str, width: usize) -> String {
    pad_str(text, width, Alignment::Left, None).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_and_combining_characters_are_padded_by_their_cells() {
        assert_eq!(pad("abc", 6), "abc   ");
        assert_eq!(pad("日本", 6), "日本  ");
        assert_eq!(pad("e\u{301}", 3), "e\u{301}  ");
        assert_eq!(pad("日本語です", 6), "日本語です");
    }
}
