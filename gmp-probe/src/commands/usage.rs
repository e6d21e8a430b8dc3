//! Mistakes on the command line, and what was probably meant.

use super::Cli;
use crate::{recording::is_recording, sanitise::sanitise};
use clap::{
    CommandFactory, Parser,
    error::{ContextKind, ContextValue, ErrorKind},
    parser::ValueSource,
};
use std::{fs::File, path::Path};

/// A mistake that clap cannot see. It has clap's exit status.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub &'static str);

pub fn parse() -> Result<Cli, clap::Error> {
    misplaced_option().map_or_else(|| Cli::try_parse().map_err(add_hint), Err)
}

/// An option before a command would be taken for the main job's, and have no effect.
fn misplaced_option() -> Option<clap::Error> {
    let mut command = Cli::command().ignore_errors(true);
    let matches = command.try_get_matches_from_mut(std::env::args_os()).ok()?;
    let name = matches.subcommand_name()?;
    let is_given = |id: &str| matches.value_source(id) == Some(ValueSource::CommandLine);
    let option =
        command.get_arguments().find(|it| !it.is_global_set() && is_given(it.get_id().as_str()))?;
    let message = format!("options follow their command, as in `gmp-probe {name} {option}`");
    Some(command.error(ErrorKind::ArgumentConflict, message))
}

fn add_hint(mut error: clap::Error) -> clap::Error {
    let word = match error.kind() {
        ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg),
        ErrorKind::InvalidSubcommand => error.get(ContextKind::InvalidSubcommand),
        _ => None,
    };
    let Some(word) = word.map(|word| sanitise(word.to_string())) else { return error };
    // clap's own tip would have an unknown option run as a program.
    error.remove(ContextKind::Suggested);
    if let Some(hint) = hint(&word) {
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![hint.into()]));
    }
    error
}

fn hint(word: &str) -> Option<String> {
    let path = Path::new(word);
    Some(if word.parse::<u32>().is_ok() {
        format!("name one process, with '--pid {word}'")
    } else if ["--json", "--html", "--pprof", "--perfetto"].contains(&word) {
        format!("use '--format {}'", &word[2..])
    } else if path.is_file() && File::open(path).is_ok_and(is_recording) {
        format!("to read a recording, use 'gmp-probe report {word}'")
    } else if path.is_file() {
        format!("to start a program and watch it, use 'gmp-probe -- {word}'")
    } else {
        let command = Cli::command();
        let names = command
            .get_subcommands()
            .map(|it| (strsim::damerau_levenshtein(word, it.get_name()), it.get_name()));
        format!(
            "did you mean 'gmp-probe {}'?",
            names.min().filter(|(edits, name)| *edits <= name.len() / 3)?.1
        )
    })
}
