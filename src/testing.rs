//! What tests in several modules share.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Refuses what no test needs, so that a parser that trusts a corrupt count aborts the tests.
struct Frugal;

const LARGEST_ALLOCATION: usize = 600 << 20;

// SAFETY: it passes everything on to the system's allocator, or fails.
unsafe impl GlobalAlloc for Frugal {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > LARGEST_ALLOCATION {
            std::ptr::null_mut()
        } else {
            unsafe { System.alloc(layout) }
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Frugal = Frugal;

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn put(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub fn message<T>(outcome: Result<T, impl std::fmt::Display>) -> String {
    format!("{:#}", outcome.err().expect("it should have failed"))
}

/// Text as editors save it: plain, from Windows with a byte-order mark, and in UTF-16.
pub fn as_editors_save(text: &str) -> [Vec<u8>; 3] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.into(),
        windows.clone().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ]
}

pub fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

/// Truncates and corrupts a file in many ways. `read` may succeed or fail, but must not panic,
/// and a failure must mention `naming`.
pub fn damage(path: &Path, naming: &str, read: impl Fn() -> anyhow::Result<()>) {
    read().unwrap();
    let whole = fs::read(path).unwrap();
    let byte = prop_oneof![
        any::<u8>(),
        Just(0),
        Just(0xff),
        Just(0x7f),
        b'0'..=b'9',
        Just(b'-'),
        Just(b'\n')
    ];
    let edit = (any::<Index>(), any::<bool>(), byte, 1..9usize);
    let cases =
        (proptest::option::weighted(0.25, any::<Index>()), proptest::collection::vec(edit, 0..4));
    let failures = std::cell::Cell::new(0);
    let outcome = runner(300).run(&cases, |(cut, edits)| {
        let mut bytes = whole.clone();
        for (place, in_header, byte, run) in edits {
            let start = place.index(if in_header { whole.len().min(120) } else { whole.len() });
            bytes[start..whole.len().min(start + run)].fill(byte);
        }
        bytes.truncate(cut.map_or(whole.len(), |cut| cut.index(whole.len())));
        fs::write(path, bytes).unwrap();
        if let Err(error) = read() {
            failures.set(failures.get() + 1);
            prop_assert!(format!("{error:#}").contains(naming), "{error:#}");
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(failures.get() > 0, "no damage to {} was noticed", path.display());
    fs::write(path, whole).unwrap();
}
