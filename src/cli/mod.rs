//! The `electd` command. A subcommand is a variant of [`Command`] and an arm of [`Command::run`].

use std::process::ExitCode;

use clap::Parser;

use crate::ConfigError;

mod output;
mod recover;
mod serve;
mod settings;

/// Leader election over gRPC: the freshest replica wins, and two nodes never lead at once.
#[derive(Debug, Parser)]
#[command(name = "electd", version, max_term_width = 100)]
enum Command {
    /// Run one node. With no configuration, a cluster of one on loopback
    Serve(settings::Settings),
    /// Check a node's configuration, and print the settings in effect
    CheckConfig(settings::CheckConfig),
    #[command(about = recover::ABOUT.lines().next(), long_about = recover::ABOUT)]
    Recover(recover::Recover),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(settings) => serve::serve(settings.load()?),
            Self::Recover(command) => command.run(),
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
