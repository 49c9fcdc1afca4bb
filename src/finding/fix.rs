//! What to do about a finding, and the commands that do it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::evidence::FullyRead;
use super::text::{Audience, Reader, Text, text};
use crate::format::quote;
use crate::model::table::Entry;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fix {
    pub text: String,
    /// Quoted for a POSIX shell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The command deletes something, or removes a finalizer or an owner reference.
    pub destructive: bool,
}

/// A [`Fix`] before it is rendered. What it says of its command must be `When::WithCommand`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Advice {
    pub text: Text,
    pub command: Option<(Effect, Text)>,
}

/// What a command does to the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Look,
    /// It is worth passing on to the owner of a cluster of which there is only a dump.
    Repair,
    /// It deletes something, or removes a finalizer or an owner reference. Offer one only where the
    /// evidence shows that it is needed and would work.
    Destroy(FullyRead),
}

impl Advice {
    pub fn without_command(text: impl Into<Text>) -> Self {
        Self { text: text.into(), command: None }
    }

    pub fn look(text: impl Into<Text>, command: Text) -> Self {
        Self { text: text.into(), command: Some((Effect::Look, command)) }
    }

    pub fn repair(text: impl Into<Text>, command: Text) -> Self {
        Self { text: text.into(), command: Some((Effect::Repair, command)) }
    }

    pub fn destroy(text: impl Into<Text>, command: Text, read: FullyRead) -> Self {
        Self { text: text.into(), command: Some((Effect::Destroy(read), command)) }
    }

    pub fn effect(&self) -> Option<Effect> {
        self.command.as_ref().map(|(effect, _)| *effect)
    }

    /// A dump's reader may have no way to reach the cluster, and gets only a command that repairs.
    pub fn render(&self, audience: Audience) -> Fix {
        let gets_command = audience.is_live || self.effect() == Some(Effect::Repair);
        let reader = Reader { gets_command, ..audience.reader() };
        let note = match self.effect().filter(|_| !audience.is_live) {
            Some(Effect::Repair) => {
                " The command is for the cluster's owner, if this still holds there."
            }
            Some(Effect::Destroy(_)) => {
                " A dump cannot show that this is still safe, so no command for it is given."
            }
            Some(Effect::Look) | None => "",
        };
        let command = self.command.as_ref().filter(|_| gets_command);
        Fix {
            text: self.text.render(reader) + note,
            command: command.map(|(_, command)| command.render(reader)),
            destructive: matches!(command, Some((Effect::Destroy(_), _))),
        }
    }
}

/// `kubectl -n NAMESPACE ARGUMENTS…`, each argument quoted.
pub fn kubectl(namespace: &str, arguments: &[&str]) -> Text {
    let scope = (!namespace.is_empty())
        .then(|| text!("-n " {Text::in_namespace(namespace, quote(namespace))} " "));
    let arguments: Vec<String> = arguments.iter().map(|word| quote(word)).collect();
    text!("kubectl " {scope} {arguments.join(" ")})
}

/// `kubectl -n NAMESPACE VERB RESOURCE/NAME ARGUMENTS…`. Joined to its resource, no name can
/// pass for a flag.
pub fn kubectl_on(verb: &str, entry: Entry, arguments: &[&str]) -> Text {
    let target = format!("{}/{}", entry.api.resource, entry.object.name);
    let words: Vec<&str> =
        verb.split(' ').chain([target.as_str()]).chain(arguments.iter().copied()).collect();
    kubectl(entry.object.namespace(), &words)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::evidence::Citations;
    use crate::finding::text::When;

    #[test]
    fn in_a_dump_only_a_repair_keeps_its_command_and_what_is_said_of_it() {
        let text = text!("Do it" {text!(", as the command does").only(When::WithCommand)} ".");
        let destroy = Effect::Destroy(Citations::default().fully_read().unwrap());
        for (effect, in_dump, is_kept) in [
            (Effect::Look, "Do it.", false),
            (
                Effect::Repair,
                "Do it, as the command does. The command is for the cluster's owner, if this still holds there.",
                true,
            ),
            (
                destroy,
                "Do it. A dump cannot show that this is still safe, so no command for it is given.",
                false,
            ),
        ] {
            let advice =
                Advice { text: text.clone(), command: Some((effect, kubectl("a", &["x"]))) };
            let [live, dump] = [true, false]
                .map(|is_live| advice.render(Audience { is_live, gets_messages: true }));
            assert_eq!(live.text, "Do it, as the command does.");
            assert_eq!(
                (live.command.unwrap().as_str(), live.destructive),
                ("kubectl -n a x", effect == destroy)
            );
            assert_eq!(
                (dump.text.as_str(), dump.command.is_some(), dump.destructive),
                (in_dump, is_kept, false)
            );
        }
    }
}
