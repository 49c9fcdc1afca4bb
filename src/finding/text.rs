//! A finding's sentences before they are rendered for an audience.
//!
//! A [`Text`] keeps our own words apart from what came from the cluster, and knows which of its
//! parts only some readers get. So no code has to search or edit a finished sentence.

use std::borrow::Cow;
use std::time::Duration;

use super::object::ObjectRef;
use crate::format;
use crate::k8s::release::Release;
use crate::model::Name;
use crate::model::message::Message;
use crate::model::table::Entry;
use crate::model::time::Wall;

/// Joins our words, in quotes, and values, in braces: `text!({pod} " waits for " {claim} ".")`.
macro_rules! text {
    ($($part:tt)*) => {{
        let mut text = $crate::finding::text::Text::default();
        $($crate::finding::text::add_part!(text, $part);)*
        text
    }};
}

macro_rules! add_part {
    ($text:ident, $words:literal) => {
        $text.push($words)
    };
    ($text:ident, { $value:expr }) => {
        $text.push(&$value)
    };
}

pub(crate) use {add_part, text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Text(Vec<Span>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub text: Cow<'static, str>,
    pub origin: Origin,
    /// All of these must hold for it to be shown: a bit for each [`When`].
    conditions: u8,
}

/// Where a span comes from, which decides whether a tenant may read it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// Our own words, a number or a time.
    Ours,
    /// It names this namespace or something in it. Empty for a cluster-scoped object.
    Namespace(Name),
    /// The user of a request.
    User,
    /// Any other text from the cluster, which may name anything.
    Cluster,
}

/// Which readers get a part of a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// They can reach the cluster.
    Live,
    InDump,
    /// They get the fix's command, which a dump's reader seldom does.
    WithCommand,
    WithoutCommand,
    /// `evidence.messages` is true.
    WithMessages,
    WithoutMessages,
}

/// Whom a finding is rendered for.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Audience {
    /// False for the reader of a dump.
    pub is_live: bool,
    /// `evidence.messages` lets controllers' own words be shown.
    pub gets_messages: bool,
}

impl Audience {
    pub fn reader(self) -> Reader {
        let Self { is_live, gets_messages } = self;
        Reader { is_live, gets_command: is_live, gets_messages }
    }
}

/// What holds for one reader.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    pub is_live: bool,
    pub gets_command: bool,
    pub gets_messages: bool,
}

impl Reader {
    fn gets(self, span: &Span) -> bool {
        let holding = [
            if self.is_live { When::Live } else { When::InDump },
            if self.gets_command { When::WithCommand } else { When::WithoutCommand },
            if self.gets_messages { When::WithMessages } else { When::WithoutMessages },
        ];
        holding.into_iter().fold(span.conditions, |unmet, when| unmet & !(1 << when as u8)) == 0
    }
}

impl Text {
    fn span(text: impl Into<Cow<'static, str>>, origin: Origin) -> Self {
        Self(vec![Span { text: text.into(), origin, conditions: 0 }])
    }

    /// A name or any other text from the cluster. A `String` or a `Name` is taken as one anyway.
    pub fn value(text: &str) -> Self {
        Self::span(text.to_owned(), Origin::Cluster)
    }

    pub fn namespace(name: &str) -> Self {
        Self::in_namespace(name, name.to_owned())
    }

    /// The name of something in that namespace.
    pub fn in_namespace(namespace: &str, name: String) -> Self {
        Self::span(name, Origin::Namespace(namespace.into()))
    }

    /// `Deployment web`, for a short cause.
    pub fn kind_and_name(object: &ObjectRef) -> Self {
        Self::in_namespace(object.home(), format!("{} {}", object.kind, object.name))
    }

    pub fn user(name: &str) -> Self {
        Self::span(name.to_owned(), Origin::User)
    }

    /// `1 pod`, `3 pods`.
    pub fn count(number: u64, noun: &'static str) -> Self {
        Self::span(format::count(number, noun), Origin::Ours)
    }

    /// `a`, `a and b`, `a, b and c`; a long list ends in `and 7 more`.
    pub fn list<T: ToText>(items: impl IntoIterator<Item = T>) -> Self {
        let (shown, end) = format::list_parts(items);
        let shown = shown.into_iter().map(|(separator, item)| text!({ separator } { item }));
        text!({ Self::join(shown, "") } { Self::span(end, Origin::Ours) })
    }

    /// An object and the others like it: `Pod a/b`, `Pod a/b and 2 other objects`.
    pub fn and_others(first: impl ToText, total: u64, noun: &'static str) -> Self {
        text!({ first } { Self::span(format::and_others(&"", total, noun), Origin::Ours) })
    }

    pub fn join<T: ToText>(items: impl IntoIterator<Item = T>, separator: &'static str) -> Self {
        let mut joined = Self::default();
        for (position, item) in items.into_iter().enumerate() {
            joined.push(if position > 0 { separator } else { "" });
            joined.push(item);
        }
        joined
    }

    pub fn push(&mut self, more: impl ToText) {
        more.add_to(self);
    }

    /// The same, for only some readers. Put the space that parts it from the rest inside it.
    pub fn only(mut self, when: When) -> Self {
        self.0.iter_mut().for_each(|span| span.conditions |= 1 << when as u8);
        self
    }

    /// The same, only for those who get this message: `text!(": " {message}).beside(message)`.
    pub fn beside(self, message: &Message) -> Self {
        if message.is_empty() { Self::default() } else { self.only(When::WithMessages) }
    }

    /// The same, only for those who do not.
    pub fn instead_of(self, message: &Message) -> Self {
        if message.is_empty() { self } else { self.only(When::WithoutMessages) }
    }

    /// For the start of a sentence. A name from the cluster stays as it is.
    pub fn capitalized(mut self) -> Self {
        let first = self.0.iter_mut().find(|span| !span.text.is_empty());
        if let Some(span) = first.filter(|span| span.origin == Origin::Ours)
            && let Some(letter) = span.text.to_mut().get_mut(..1)
        {
            letter.make_ascii_uppercase();
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|span| span.text.is_empty())
    }

    pub fn spans(&self, reader: Reader) -> impl Iterator<Item = &Span> {
        self.0.iter().filter(move |span| reader.gets(span))
    }

    /// Without the parts that this reader does not get.
    pub fn for_reader(&self, reader: Reader) -> Self {
        Self(self.spans(reader).cloned().collect())
    }

    pub fn render(&self, reader: Reader) -> String {
        self.spans(reader).map(|span| &*span.text).collect::<String>().trim().to_owned()
    }
}

/// What can stand in braces in [`text!`].
pub trait ToText {
    fn add_to(&self, text: &mut Text);
}

impl ToText for Text {
    fn add_to(&self, text: &mut Text) {
        text.0.extend_from_slice(&self.0);
    }
}

/// Only a `&'static str` is sure to be ours. Any other needs [`Text::value`].
impl ToText for &'static str {
    fn add_to(&self, text: &mut Text) {
        if !self.is_empty() {
            text.0.push(Span { text: Cow::Borrowed(self), origin: Origin::Ours, conditions: 0 });
        }
    }
}

impl<T: ToText> ToText for &T {
    fn add_to(&self, text: &mut Text) {
        T::add_to(self, text);
    }
}

impl<T: ToText> ToText for Option<T> {
    fn add_to(&self, text: &mut Text) {
        self.iter().for_each(|value| value.add_to(text));
    }
}

/// For the types that are one span.
macro_rules! spans {
    ($($($type:ty),+ => |$value:ident| $span:expr;)*) => {$($(
        impl ToText for $type {
            fn add_to(&self, text: &mut Text) {
                let $value = self;
                text.0.extend($span.0);
            }
        }
    )+)*};
}

spans! {
    String, Name, arcstr::Substr => |value| Text::value(value);
    u16, u32, u64, usize, i32, i64, Release => |number| Text::span(number.to_string(), Origin::Ours);
    Wall => |time| Text::span(format::time(*time), Origin::Ours);
    Duration => |duration| Text::span(format::span(*duration), Origin::Ours);
    ObjectRef => |object| Text::in_namespace(object.home(), object.to_string());
    Entry<'_> => |entry| text!({ ObjectRef::from(*entry) });
    Message => |message| Text::value(message.to_parse()).only(When::WithMessages);
}

impl From<&'static str> for Text {
    fn from(words: &'static str) -> Self {
        text!({ words })
    }
}

impl From<String> for Text {
    fn from(value: String) -> Self {
        Self::span(value, Origin::Cluster)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: Reader = Reader { is_live: true, gets_command: true, gets_messages: true };

    #[test]
    fn each_reader_gets_only_the_parts_whose_conditions_all_hold() {
        let command = text!(", as the command does").only(When::WithCommand);
        let text = text!("Delete it" {command} "." {text!(" Now.").only(When::Live)});
        assert_eq!(text.render(ALL), "Delete it, as the command does. Now.");
        assert_eq!(
            text.render(Reader { is_live: false, ..ALL }),
            "Delete it, as the command does."
        );
        assert_eq!(text.render(Reader { gets_command: false, ..ALL }), "Delete it. Now.");
        assert_eq!(text.only(When::InDump).render(ALL), "");
    }

    #[test]
    fn a_message_and_its_frame_are_left_out_together() {
        let told = |message: &Message| {
            let (quoted, plain) = (text!(": " {message}), text!(" for no stated reason"));
            text!("It fails" {quoted.beside(message)} {plain.instead_of(message)})
        };
        let (full, without) = (Message::new("disk full"), Reader { gets_messages: false, ..ALL });
        assert_eq!(told(&full).render(ALL), "It fails: disk full");
        assert_eq!(told(&full).render(without), "It fails for no stated reason");
        assert_eq!(told(&Message::default()).render(ALL), "It fails for no stated reason");
        assert_eq!(text!({ full }).render(without), "");
    }

    #[test]
    fn a_list_reads_as_it_does_in_plain_text() {
        for length in 0..10_u32 {
            assert_eq!(Text::list(0..length).render(ALL), format::list(0..length));
        }
    }
}
