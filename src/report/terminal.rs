//! Lays out text for people. Everything passes through [`printable`] on its way in.

use super::printable;

/// How the place that the text goes to wants it.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub colour: bool,
    pub width: usize,
}

impl Layout {
    pub const PLAIN: Self = Self { colour: false, width: 100 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ink {
    Plain,
    Bold,
    Faint,
    Red,
    Yellow,
    Green,
    Cyan,
}

pub struct Sheet {
    layout: Layout,
    text: String,
}

impl Sheet {
    pub fn new(layout: Layout) -> Self {
        Self { layout, text: String::new() }
    }

    fn put(&mut self, ink: Ink, text: &str) {
        let code = match ink {
            Ink::Plain => "",
            Ink::Bold => "1",
            Ink::Faint => "2",
            Ink::Red => "1;31",
            Ink::Yellow => "1;33",
            Ink::Green => "1;32",
            Ink::Cyan => "36",
        };
        let text = printable(text);
        if self.layout.colour && !code.is_empty() && !text.trim().is_empty() {
            self.text += &format!("\x1b[{code}m{text}\x1b[0m");
        } else {
            self.text += &text;
        }
    }

    /// One line, however long: a command must survive copying.
    pub fn line(&mut self, parts: &[(Ink, &str)]) {
        for (ink, text) in parts {
            self.put(*ink, text);
        }
        self.text.push('\n');
    }

    /// Wraps `text` to the right of `lead`. Names are never broken.
    pub fn hang(&mut self, lead: &str, ink: Ink, text: &str) {
        self.hang_after(lead, &" ".repeat(lead.chars().count()), ink, text);
    }

    /// The same, with a lead of their own for the lines after the first.
    pub fn hang_after(&mut self, first: &str, later: &str, ink: Ink, text: &str) {
        const NARROWEST: usize = 30;
        let room = self.layout.width.saturating_sub(first.chars().count()).max(NARROWEST);
        let options = textwrap::Options::new(room)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (index, line) in textwrap::wrap(&printable(text), options).iter().enumerate() {
            self.line(&[(Ink::Faint, if index == 0 { first } else { later }), (ink, line)]);
        }
    }

    /// An empty line, unless there is one already or nothing to part from.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn heading(&mut self, ink: Ink, text: &str) {
        self.gap();
        self.hang("", ink, text);
    }

    pub fn finish(self) -> String {
        self.text
    }
}
