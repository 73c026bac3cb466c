//! The `electd` command. A subcommand is a variant of [`Command`] and an arm of [`Command::run`].

use std::process::ExitCode;

use clap::Parser;

use crate::ConfigError;

mod output;
mod settings;

/// Leader election over gRPC: the freshest replica wins, and two nodes never lead at once.
#[derive(Debug, Parser)]
#[command(name = "electd", version, max_term_width = 100)]
enum Command {
    /// Check a node's configuration, and print the settings in effect
    CheckConfig(settings::CheckConfig),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::CheckConfig(command) => command.run(),
        }
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    match Command::parse().run() {
        Ok(code) => code,
        Err(error) if error.is::<output::Closed>() => ExitCode::SUCCESS,
        Err(error) => {
            output::note(&format!("error: {error:#}"));
            ExitCode::from(if error.is::<ConfigError>() { 2 } else { 1 })
        }
    }
}
