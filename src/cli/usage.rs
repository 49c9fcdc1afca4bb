//! Reads the arguments, and puts what is wrong with them in one line.

use std::ffi::OsString;
use std::path::Path;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};

use super::Cli;

/// Flags that kubectl lets people put before the command. Each takes a value.
const LEADING_FLAGS: [&str; 6] =
    ["-n", "--namespace", "--context", "--kubeconfig", "--config", "--log-format"];

/// Why there is no command to run.
#[derive(Debug)]
pub enum Stop {
    /// Help or the version was asked for, or nothing was.
    Show(clap::Error),
    Wrong(String),
}

pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Cli, Stop> {
    let mut arguments: Vec<OsString> = arguments.into_iter().collect();
    let program = arguments.first().and_then(|path| Path::new(path).file_stem());
    let name = if program.is_some_and(|it| it == "kubectl-plumbline") {
        "kubectl plumbline"
    } else {
        "plumbline"
    };
    move_command_first(arguments.get_mut(1..).unwrap_or_default());
    let matches = Cli::command().bin_name(name).try_get_matches_from(&arguments);
    matches.and_then(|matches| Cli::from_arg_matches(&matches)).map_err(|error| {
        match error.kind() {
            ErrorKind::DisplayHelp
            | ErrorKind::DisplayVersion
            | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => Stop::Show(error),
            _ => {
                let command = arguments.get(1).and_then(|word| word.to_str());
                let help =
                    match command.filter(|word| Cli::command().find_subcommand(word).is_some()) {
                        Some(command) => format!("{name} {command} --help"),
                        None => format!("{name} --help"),
                    };
                Stop::Wrong(format!("{} (see {help})", one_line(&error)))
            }
        }
    })
}

fn move_command_first(arguments: &mut [OsString]) {
    let mut at = 0;
    while let Some(word) = arguments.get(at).and_then(|word| word.to_str()) {
        let flag = word.split_once('=').map_or(word, |(flag, _)| flag);
        if LEADING_FLAGS.contains(&flag) {
            at += if flag == word { 2 } else { 1 };
        } else if word.starts_with('-') {
            return;
        } else {
            return arguments[..=at].rotate_right(1);
        }
    }
}

/// clap's message and tips, without its usage block.
fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let wanted =
        |part: &&str| !part.starts_with("Usage:") && !part.starts_with("For more information");
    let flatten = |part: &str| part.split_whitespace().collect::<Vec<_>>().join(" ");
    let parts: Vec<String> = text.split("\n\n").filter(wanted).map(flatten).collect();
    parts.join("; ").trim_start_matches("error: ").replace("tip: ", "")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::cli::Command;

    fn parsed(line: &str) -> Result<Command, Stop> {
        parse(line.split(' ').map(OsString::from)).map(|cli| cli.command)
    }

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn kubectls_flags_may_stand_before_the_command() {
        let Ok(Command::Check(check)) = parsed("plumbline -n check --context=c check -n b,check")
        else {
            panic!("not a check")
        };
        assert_eq!(check.cluster.namespaces(), ["b", "check"]);
        assert_eq!(check.cluster.context.as_deref(), Some("c"));
    }

    #[test]
    fn flags_win_over_the_file_at_every_load() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let line = format!("plumbline watch --settle 2s --config {}", file.path().display());
        let Ok(Command::Watch(watch)) = parsed(&line) else { panic!("not a watch") };
        for minutes in [3, 4] {
            std::fs::write(&file, format!("settle: 1h\nstuckAfter: {minutes}m\n")).unwrap();
            let config = watch.config.load().unwrap();
            assert_eq!(config.settle, Some(Duration::from_secs(2)));
            assert_eq!(config.stuck_after, Duration::from_secs(60 * minutes));
        }
    }
}
