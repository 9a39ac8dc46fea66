//! Ctrl-C, SIGTERM and a closed terminal.

use std::ops::ControlFlow;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::messages::{note, show};
use crate::core::Reporter;
use crate::core::io::unfinished;

#[cfg(windows)]
use windows_sys::Win32::System::Console;

pub const EXIT_CODE: u8 = 130;
/// Signals this close together are one request: `timeout` and a closing terminal each send two.
const ECHO: Duration = Duration::from_millis(200);

static RESPONSE: OnceLock<&str> = OnceLock::new();
static ASKED: OnceLock<Instant> = OnceLock::new();

/// A signal exits at once until `defer` is called.
pub fn catch() -> Result<()> {
    // SAFETY, here and below: ignoring a signal installs no code.
    #[cfg(unix)]
    let is_under_nohup = unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) } == libc::SIG_IGN;
    ctrlc::set_handler(respond)?;
    // ctrlc takes over SIGHUP even where it was ignored, which would end a run on logging out.
    #[cfg(unix)]
    if is_under_nohup {
        unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    }
    // SAFETY: the handler is a plain function, which may run on any thread.
    #[cfg(windows)]
    unsafe {
        Console::SetConsoleCtrlHandler(Some(outlast_the_terminal), 1)
    };
    Ok(())
}

/// When the terminal closes, Windows ends the process as soon as a handler returns, or else after
/// five seconds. So this one does not return.
#[cfg(windows)]
extern "system" fn outlast_the_terminal(event: u32) -> i32 {
    if event < Console::CTRL_CLOSE_EVENT {
        return 0;
    }
    respond();
    loop {
        std::thread::park();
    }
}

fn respond() {
    match (RESPONSE.get(), ASKED.get()) {
        (Some(response), None) => {
            ASKED.get_or_init(Instant::now);
            note(format_args!("\n{response}; Ctrl-C again exits at once"));
        }
        (_, Some(first)) if first.elapsed() < ECHO => {}
        _ => exit_at_once(),
    }
}

fn exit_at_once() -> ! {
    unfinished::discard_all();
    // A driver's exit handlers crash while its threads are at work. SAFETY: this runs none.
    #[cfg(unix)]
    unsafe {
        libc::_exit(EXIT_CODE.into())
    }
    #[cfg(not(unix))]
    std::process::exit(EXIT_CODE.into())
}

/// From now on the first signal prints `response` and leaves the command to notice `asked`.
pub fn defer(response: &'static str) {
    RESPONSE.get_or_init(|| response);
}

pub fn asked() -> bool {
    ASKED.get().is_some()
}

/// Prints what it hears, and stops the work once a signal has asked for that.
pub fn reporter() -> &'static Reporter {
    static REPORTER: LazyLock<Reporter> = LazyLock::new(|| {
        Reporter::new(|event| {
            show(event);
            if asked() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    });
    &REPORTER
}

/// For a worker of `blocks`: a line on stdin asks it to stop, and the end of stdin means that its
/// parent is gone.
pub fn follow_stdin() {
    std::thread::spawn(|| {
        for _ in std::io::stdin().lines().map_while(Result::ok) {
            if RESPONSE.get().is_none() {
                break;
            }
            ASKED.get_or_init(Instant::now);
        }
        exit_at_once();
    });
}
