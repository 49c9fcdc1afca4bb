//! Lays out text for people. Everything passes through [`printable`] on its way in.

use anstyle::AnsiColor;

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
pub enum Style {
    Plain,
    Bold,
    Faint,
    Red,
    Yellow,
    Green,
    Cyan,
}

impl Style {
    fn ansi(self) -> anstyle::Style {
        match self {
            Self::Plain => anstyle::Style::new(),
            Self::Bold => anstyle::Style::new().bold(),
            Self::Faint => anstyle::Style::new().dimmed(),
            Self::Red => AnsiColor::Red.on_default().bold(),
            Self::Yellow => AnsiColor::Yellow.on_default().bold(),
            Self::Green => AnsiColor::Green.on_default().bold(),
            Self::Cyan => AnsiColor::Cyan.on_default(),
        }
    }
}

pub struct TextWriter {
    layout: Layout,
    text: String,
}

impl TextWriter {
    pub fn new(layout: Layout) -> Self {
        Self { layout, text: String::new() }
    }

    fn put(&mut self, style: Style, text: &str) {
        let text = printable(text);
        if self.layout.colour && !text.trim().is_empty() {
            let ansi = style.ansi();
            self.text += &format!("{ansi}{text}{ansi:#}");
        } else {
            self.text += &text;
        }
    }

    /// One line, however long: a command must survive copying.
    pub fn line(&mut self, parts: &[(Style, &str)]) {
        for (style, text) in parts {
            self.put(*style, text);
        }
        self.text.push('\n');
    }

    /// Wraps `text` to the right of `lead`. Names are never broken.
    pub fn hang(&mut self, lead: &str, style: Style, text: &str) {
        self.hang_after(lead, &" ".repeat(lead.chars().count()), style, text);
    }

    /// The same, with a lead of their own for the lines after the first.
    pub fn hang_after(&mut self, first: &str, later: &str, style: Style, text: &str) {
        const NARROWEST: usize = 30;
        let room = self.layout.width.saturating_sub(first.chars().count()).max(NARROWEST);
        let options = textwrap::Options::new(room)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (index, line) in textwrap::wrap(&printable(text), options).iter().enumerate() {
            self.line(&[(Style::Faint, if index == 0 { first } else { later }), (style, line)]);
        }
    }

    /// An empty line, unless there is one already or nothing to part from.
    pub fn blank_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn heading(&mut self, style: Style, text: &str) {
        self.blank_line();
        self.hang("", style, text);
    }

    pub fn finish(self) -> String {
        self.text
    }
}
