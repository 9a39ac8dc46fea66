//! Other people's files, which are fetched into the cache on first use.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use ureq::http::StatusCode;
use ureq::tls::{RootCerts, TlsConfig};

use super::cache;
use super::files::{TRUNCATED, reading};
use crate::core::error::Error;
use crate::core::progress::Reporter;

const HUGGING_FACE: &str = "https://huggingface.co";
/// For a connection, an answer, and each stretch of a body. A stretch that ends early is resumed.
const PATIENCE: Duration = Duration::from_secs(30);
/// It gives up after this many tries in a row that bring nothing new.
const TRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MEGABYTE: u64 = 1_000_000;

/// One exact file.
pub struct Pinned {
    /// In the cache.
    pub name: &'static str,
    pub url: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

impl Pinned {
    fn checked(&self, file: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.bytes as usize + 1);
        file.take(self.bytes + 1).read_to_end(&mut bytes)?;
        let is_it = format!("{:x}", Sha256::digest(&bytes)) == self.sha256;
        ensure!(is_it, "it is not {}: its SHA-256 is not {}", self.name, self.sha256);
        Ok(bytes)
    }

    pub fn read(&self, path: &Path) -> Result<Vec<u8>> {
        reading(path, |file| self.checked(file))
    }

    /// From the cache, from where an archive or a wheel puts it, or else from its URL.
    pub fn get(&self, reporter: &Reporter) -> Result<Vec<u8>> {
        let kept = cache::folder().map(|it| it.join(self.name));
        let program = std::env::current_exe().and_then(dunce::canonicalize).unwrap_or_default();
        let shipped = ["", "../share/gausplat/"]
            .map(|it| program.with_file_name(format!("{it}{}", self.name)));
        if let Some(bytes) = kept.iter().chain(&shipped).find_map(|it| self.read(it).ok()) {
            return Ok(bytes);
        }
        let url = mirrored(self.url, std::env::var("HF_ENDPOINT").ok());
        self.fetch(&url, kept.as_deref(), reporter).with_context(|| {
            format!(
                "cannot fetch {url} (with no network, save it as {})",
                kept.as_ref().unwrap_or(&shipped[0]).display()
            )
        })
    }

    /// What has arrived stays beside `kept`, for another run to go on from.
    fn fetch(&self, url: &str, kept: Option<&Path>, reporter: &Reporter) -> Result<Vec<u8>> {
        // A cache that cannot be written only costs another download.
        let partial = kept.and_then(|it| open_partial(it).ok());
        let mut file = partial.as_ref().map_or_else(tempfile::tempfile, |it| it.1.try_clone())?;
        let (mut failures, mut most) = (0, file.metadata()?.len());
        while let Err(error) = self.append(url, &mut file, reporter) {
            let is_final = match error.downcast_ref() {
                Some(&ureq::Error::StatusCode(code)) => code < 500 && ![408, 429].contains(&code),
                _ => error.is::<Error>(),
            };
            let length = file.metadata()?.len();
            (failures, most) = if length > most { (0, length) } else { (failures + 1, most) };
            if is_final || failures == TRIES {
                return Err(error);
            }
            std::thread::sleep(FIRST_PAUSE * 2u32.pow(failures));
        }
        file.rewind()?;
        let bytes = self.checked(file);
        if let Some(((path, _), kept)) = partial.zip(kept) {
            _ = if bytes.is_ok() { fs::rename(path, kept) } else { fs::remove_file(path) };
        }
        bytes
    }

    fn append(&self, url: &str, file: &mut File, reporter: &Reporter) -> Result<()> {
        let mut done = file.seek(std::io::SeekFrom::End(0))?;
        if done >= self.bytes {
            return Ok(());
        }
        let response = agent().get(url).header("Range", format!("bytes={done}-")).call()?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            done = file.seek(std::io::SeekFrom::Start(0))?;
        }
        let (mut body, stage) =
            (response.into_body().into_reader(), format!("fetching {}", self.name));
        while done < self.bytes {
            let arrived = std::io::copy(&mut body.by_ref().take(MEGABYTE), file)?;
            ensure!(arrived > 0, TRUNCATED);
            done += arrived;
            let [done, total] = [done, self.bytes].map(|it| it.div_ceil(MEGABYTE) as usize);
            reporter.progress(&stage, "megabyte", done, total)?;
        }
        Ok(())
    }
}

/// It is locked, so that two runs never write to it at once.
fn open_partial(kept: &Path) -> Result<(PathBuf, File)> {
    let path = kept.with_added_extension("part");
    fs::create_dir_all(super::names::folder_of(kept))?;
    let file = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
    file.try_lock()?;
    Ok((path, file))
}

fn mirrored(url: &str, endpoint: Option<String>) -> String {
    match url.strip_prefix(HUGGING_FACE).zip(endpoint.filter(|it| !it.is_empty())) {
        Some((path, endpoint)) => format!("{}{path}", endpoint.trim_end_matches('/')),
        None => url.into(),
    }
}

/// It follows `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`.
#[expect(deprecated, reason = "the hash vouches for the file, and ring builds in seconds")]
fn agent() -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_resolve(Some(PATIENCE))
        .timeout_connect(Some(PATIENCE))
        .timeout_recv_response(Some(4 * PATIENCE))
        .timeout_recv_body(Some(PATIENCE));
    config.build().new_agent()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::testing::message;

    const ABC: Pinned = Pinned {
        name: "abc",
        url: "",
        bytes: 3,
        sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    };

    /// From a server that expects each request to start at a byte, and answers with a status, a
    /// length and a body.
    fn fetch(kept: &Path, replies: &'static [(u8, u16, u8, &str)]) -> Result<Vec<u8>> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/abc", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            for (first, status, length, body) in replies {
                let (mut stream, mut request) = (listener.accept().unwrap().0, [0; 1000]);
                assert!(stream.read(&mut request).unwrap() > 0);
                assert!(String::from_utf8_lossy(&request).contains(&format!("bytes={first}-")));
                let reply =
                    format!("HTTP/1.1 {status} x\r\nContent-Length: {length}\r\n\r\n{body}");
                stream.write_all(reply.as_bytes()).unwrap();
            }
        });
        let fetched = ABC.fetch(&url, Some(kept), &Reporter::default());
        server.join().map(|()| fetched).unwrap()
    }

    #[test]
    fn a_download_is_retried_and_resumed_and_counts_only_if_it_is_the_pinned_file() {
        let folder = tempfile::tempdir().unwrap();
        let kept = &folder.path().join("cache/abc");
        assert!(message(fetch(kept, &[(0, 200, 3, "abd")])).contains("SHA-256"));
        assert!(
            message(fetch(kept, &[(0, 503, 0, ""), (0, 200, 3, "a"), (1, 404, 0, "")]))
                .contains("404")
        );
        assert_eq!(fetch(kept, &[(1, 206, 2, "b"), (2, 206, 1, "c")]).unwrap(), b"abc");
        assert_eq!(ABC.read(kept).unwrap(), b"abc");
        assert_eq!(fetch(kept, &[(0, 200, 3, "ab"), (2, 200, 3, "abc")]).unwrap(), b"abc");
    }

    #[test]
    fn only_hugging_face_is_replaced_by_its_mirror() {
        let from = |url| mirrored(url, Some("http://localhost/hub/".into()));
        assert_eq!(from("https://huggingface.co/a/b"), "http://localhost/hub/a/b");
        assert_eq!(from("https://example.org/a"), "https://example.org/a");
    }
}
