//! The command line: arguments, progress and messages. One file a command.

#![allow(rustdoc::invalid_html_tags, reason = "the comments on flags are their help text")]

mod arguments;
mod bench;
mod block;
mod blocks;
mod clean;
mod cloud;
mod convert;
mod devices;
mod edits;
mod eval;
mod info;
mod interrupt;
mod merge;
mod mesh;
mod messages;
mod model;
mod ortho;
mod output;
mod placing;
mod poses;
mod progress;
mod render;
mod scene;
mod settings;
mod survey;
mod train;
mod view;
mod viewer;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};

use crate::core::{Error, is_cancelled};

const EXAMPLES: &str = "\
Examples:
  gausplat train photos/                  find poses, train, write output/photos/splats.ply
  gausplat train walk.mp4                 the same from a video
  gausplat view output/photos/splats.ply  look around in a browser
  gausplat render splats.ply -o film.mp4  film an orbit
  gausplat mesh splats.ply -o mesh.glb    make a mesh
  gausplat ortho splats.ply -o map.tif    draw a map
  gausplat cloud splats.ply -o site.laz   write a dense point cloud
  gausplat clean splats.ply -o clean.ply  remove floaters
  gausplat convert splats.ply page.html   make a page to share";

/// Train 3D Gaussian splats from photos or a video
#[derive(Parser)]
#[command(name = "gausplat", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Train(train::Args),
    Poses(poses::Args),
    View(view::Args),
    Render(render::Args),
    Clean(clean::Args),
    Convert(convert::Args),
    Mesh(mesh::Args),
    Ortho(ortho::Args),
    Cloud(cloud::Args),
    Blocks(blocks::Args),
    Block(block::Args),
    Merge(merge::Args),
    Eval(eval::Args),
    Info(info::Args),
    Bench(bench::Args),
    Devices(devices::Args),
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  gausplat completions bash > ~/.local/share/bash-completion/completions/gausplat"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Write the man pages, one for each command
    #[command(after_help = "Example:\n  gausplat man ~/.local/share/man/man1")]
    Man {
        folder: PathBuf,
    },
}

fn run(command: Command) -> anyhow::Result<()> {
    interrupt::catch()?;
    match command {
        Command::Train(args) => train::run(args),
        Command::Poses(args) => poses::run(args),
        Command::Render(args) => render::run(args),
        Command::View(args) => view::run(args),
        Command::Convert(args) => convert::run(args),
        Command::Clean(args) => clean::run(args),
        Command::Mesh(args) => mesh::run(args),
        Command::Ortho(args) => ortho::run(args),
        Command::Cloud(args) => cloud::run(args),
        Command::Blocks(args) => blocks::run(args),
        Command::Block(args) => block::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Eval(args) => eval::run(args),
        Command::Info(args) => info::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Devices(args) => devices::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "gausplat", &mut script);
            messages::print(String::from_utf8_lossy(&script))
        }
        Command::Man { folder } => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .with_context(|| Error::writing(&folder)),
    }
}

pub fn main() -> ExitCode {
    let outcome = run(Cli::parse().command);
    messages::end_progress();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_cancelled(&error) => {
            messages::note(error.root_cause());
            interrupt::EXIT_CODE.into()
        }
        Err(error) => {
            messages::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
