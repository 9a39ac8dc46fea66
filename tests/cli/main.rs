//! The real binary, used as people use it.

mod blocks;
mod cleaning;
mod errors;
mod faults;
mod frames;
mod guard;
mod maps;
mod outputs;
mod poses;
mod released;
mod shake;
mod sky;
mod stage;
mod surfaces;
mod survey;
mod training;

use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;

const TINY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/tiny");
const SPLATS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/splats/original.ply");
const WALK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/site/walk");
const TRUTH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/site/truth");

/// A folder to work in.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: impl AsRef<Path>) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    /// The words TINY, SPLATS, WALK and TRUTH stand for those paths.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gausplat"));
        let word = |word| {
            [("TINY", TINY), ("SPLATS", SPLATS), ("WALK", WALK), ("TRUTH", TRUTH)]
                .iter()
                .find(|it| it.0 == word)
                .map_or(word, |it| it.1)
        };
        command.current_dir(self.0.path()).args(line.split_whitespace().map(word));
        command
    }

    fn run(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", stderr(&output));
        String::from_utf8(output.stdout).unwrap()
    }

    /// What a command that succeeds says on stderr.
    fn says(&self, line: &str) -> String {
        self.ends_with(0, line)
    }

    fn fails(&self, line: &str) -> String {
        self.ends_with(1, line)
    }

    fn ends_with(&self, code: i32, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}: {}", stderr(&output));
        stderr(&output)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        names
    }

    /// As on another machine, whose cache knows nothing of the files.
    fn elsewhere(&self, line: &str) -> Output {
        self.command(line).env("GAUSPLAT_CACHE", "").output().unwrap()
    }

    fn rename(&self, from: &str, to: &str) {
        std::fs::create_dir_all(self.path(to).parent().unwrap()).unwrap();
        std::fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// A copy of files in tests/data.
    fn copy_data(&self, folder: &str, names: &[&str], to: &str) {
        for name in names {
            let stored =
                Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(folder).join(name);
            self.write(&format!("{to}/{name}"), std::fs::read(stored).unwrap());
        }
    }

    /// A copy of the bundled scene, to be spoilt.
    fn copy_tiny(&self, to: &str) {
        for folder in ["images", "sparse/0"] {
            std::fs::create_dir_all(self.path(to).join(folder)).unwrap();
            for entry in Path::new(TINY).join(folder).read_dir().unwrap().flatten() {
                std::fs::copy(entry.path(), self.path(to).join(folder).join(entry.file_name()))
                    .unwrap();
            }
        }
    }
}

/// Sends the signals, such as "INT HUP", one straight after another, and waits for the end.
fn stop(run: Child, signals: &str) -> Output {
    let script = format!("for name in {signals}; do kill -s $name {}; done", run.id());
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    run.wait_with_output().unwrap()
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}
