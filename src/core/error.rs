//! What can go wrong, in kinds that callers can match on.

use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text is a whole message for a user, with the file and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is missing, damaged or past a limit.
    #[error("{message}")]
    #[non_exhaustive]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// The whole message.
        message: String,
    },
    /// A file cannot be written, or its format cannot hold the splats.
    #[error("{message}")]
    #[non_exhaustive]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// The whole message.
        message: String,
    },
    /// A setting is unknown or out of range.
    #[error("{0}")]
    Config(String),
    /// The photos, cameras or splats cannot be used as they are.
    #[error("{0}")]
    Input(String),
    /// The memory limit, the adapter's binding limit or the driver refused a buffer.
    #[error("{0}")]
    OutOfMemory(String),
    /// There is no usable adapter, or it failed.
    #[error("{0}")]
    Gpu(String),
    /// Training lost every splat.
    #[error("{0}")]
    Diverged(String),
    /// A callback asked to stop work that has no partial result.
    #[error("{0}")]
    Cancelled(String),
}

impl Error {
    pub(crate) fn reading(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self::Read { message: format!("cannot read {}", path.display()), path }
    }

    /// The same error, naming `shown` in place of a `temporary` file or folder.
    pub(crate) fn renamed(mut self, temporary: &Path, shown: &Path) -> Self {
        if let Self::Read { path, .. } | Self::Write { path, .. } = &mut self {
            *path = shown.into();
        }
        *self.message_mut() =
            self.to_string().replace(&*temporary.to_string_lossy(), &shown.to_string_lossy());
        self
    }

    fn message_mut(&mut self) -> &mut String {
        let (Self::Read { message, .. }
        | Self::Write { message, .. }
        | Self::Config(message)
        | Self::Input(message)
        | Self::OutOfMemory(message)
        | Self::Gpu(message)
        | Self::Diverged(message)
        | Self::Cancelled(message)) = self;
        message
    }

    pub(crate) fn writing(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self::Write { message: format!("cannot write {}", path.display()), path }
    }
}

/// Inside the crate an `Error` is one link of a chain of causes, and gives the whole its kind.
impl From<anyhow::Error> for Error {
    fn from(chain: anyhow::Error) -> Self {
        let mut error = chain.downcast_ref().cloned().unwrap_or(Self::Input(String::new()));
        *error.message_mut() = format!("{chain:#}");
        error
    }
}

pub(crate) fn is_cancelled(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Cancelled(_)))
}

pub(crate) fn is_out_of_memory(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::OutOfMemory(_)))
}
