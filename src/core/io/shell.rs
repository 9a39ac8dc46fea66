//! Commands that a user can paste into the shell that started us.

#[derive(Clone, Copy, PartialEq)]
enum Shell {
    Posix,
    Cmd,
    Power,
}

impl Shell {
    /// Git Bash sets `MSYSTEM`, and cmd.exe `PROMPT`.
    fn current() -> Self {
        let is_set = |name| std::env::var_os(name).is_some();
        match (cfg!(windows) && !is_set("MSYSTEM"), is_set("PROMPT")) {
            (false, _) => Self::Posix,
            (true, true) => Self::Cmd,
            (true, false) => Self::Power,
        }
    }

    fn word(self, text: &str) -> String {
        let is_plain = |it: char| it.is_alphanumeric() || r"\/:._-".contains(it);
        match self {
            Self::Posix => shlex::try_quote(text).unwrap_or_default().into(),
            _ if !text.is_empty() && text.chars().all(is_plain) => text.into(),
            // PowerShell takes curly quotes for straight ones.
            Self::Power => {
                let quotes = ["'", "‘", "’", "‚", "‛"].iter();
                format!(
                    "'{}'",
                    quotes.fold(text.into(), |text: String, it| text.replace(it, &it.repeat(2)))
                )
            }
            // Quotes do not hide a percent sign, and backslashes before a quote count in pairs.
            Self::Cmd => {
                let quoted = |part: &str| {
                    let backslashes = &part[part.trim_end_matches('\\').len()..];
                    format!("\"{}{backslashes}\"", part.replace('"', "\"\""))
                };
                text.split('%').map(quoted).collect::<Vec<_>>().join("^%")
            }
        }
    }

    fn line(self, words: &[String]) -> String {
        let line = words.iter().map(|word| self.word(word)).collect::<Vec<_>>().join(" ");
        if self == Self::Power && line.starts_with('\'') { format!("& {line}") } else { line }
    }
}

pub fn shell_word(text: &str) -> String {
    Shell::current().word(text)
}

/// A program and its arguments.
pub fn shell_line(words: &[String]) -> String {
    Shell::current().line(words)
}

#[test]
fn each_shell_gets_its_own_quotes() {
    let words = [r"C:\My Tools\gausplat.exe", r"D:\照片", r"it's 5% $x\"].map(String::from);
    assert_eq!(shlex::split(&Shell::Posix.line(&words)).unwrap(), words);
    assert_eq!(Shell::Cmd.line(&words), r#""C:\My Tools\gausplat.exe" D:\照片 "it's 5"^%" $x\\""#);
    assert_eq!(Shell::Power.line(&words), r"& 'C:\My Tools\gausplat.exe' D:\照片 'it''s 5% $x\'");
}
