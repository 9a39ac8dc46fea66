//! The user's cache, and other people's files that are fetched into it on first use.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use super::files::{reading, writing};
use crate::core::progress::Reporter;

/// Names the folder to use in place of the system's. If empty, nothing is cached.
const FOLDER: &str = "GAUSPLAT_CACHE";
const PATIENCE: Duration = Duration::from_secs(30);

pub fn folder() -> Option<PathBuf> {
    match std::env::var_os(FOLDER) {
        Some(folder) => (!folder.is_empty()).then(|| folder.into()),
        None => Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("gausplat")),
    }
}

/// One exact file.
pub struct Pinned {
    /// In the cache.
    pub name: &'static str,
    pub url: &'static str,
    pub bytes: usize,
    pub sha256: &'static str,
}

impl Pinned {
    fn checked(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        ensure!(
            format!("{:x}", Sha256::digest(&bytes)) == self.sha256,
            "it is not {}: its SHA-256 is not {}",
            self.name,
            self.sha256
        );
        Ok(bytes)
    }

    pub fn read(&self, path: &Path) -> Result<Vec<u8>> {
        reading(path, |file| {
            let mut bytes = Vec::with_capacity(self.bytes + 1);
            file.take(self.bytes as u64 + 1).read_to_end(&mut bytes)?;
            self.checked(bytes)
        })
    }

    /// From the cache, or else from its URL.
    pub fn get(&self, reporter: &Reporter) -> Result<Vec<u8>> {
        let kept = folder().map(|it| it.join(self.name));
        if let Some(Ok(bytes)) = kept.as_deref().map(|it| self.read(it)) {
            return Ok(bytes);
        }
        let advice = kept
            .as_ref()
            .map_or(String::new(), |it| format!(" (with no network, save it as {})", it.display()));
        let bytes =
            self.fetch(reporter).with_context(|| format!("cannot fetch {}{advice}", self.url))?;
        // A cache that cannot be written only costs another download.
        kept.inspect(|path| drop(writing(path, |out| Ok(std::io::Write::write_all(out, &bytes)?))));
        Ok(bytes)
    }

    #[expect(deprecated, reason = "the hash vouches for the file, and ring builds in seconds")]
    fn fetch(&self, reporter: &Reporter) -> Result<Vec<u8>> {
        const MEGABYTE: usize = 1_000_000;
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_connect(Some(PATIENCE))
            .timeout_recv_response(Some(4 * PATIENCE));
        let mut body = config.build().new_agent().get(self.url).call()?.into_body().into_reader();
        let (mut bytes, total) =
            (Vec::with_capacity(self.bytes + MEGABYTE), self.bytes.div_ceil(MEGABYTE));
        for done in 1..=total {
            body.by_ref().take(MEGABYTE as u64).read_to_end(&mut bytes)?;
            reporter.progress(&format!("fetching {}", self.name), "megabyte", done, total)?;
        }
        self.checked(bytes)
    }
}

#[test]
fn a_download_counts_only_if_it_is_the_pinned_file() {
    let fetch = |body: &'static str| {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/abc", listener.local_addr().unwrap()).leak();
        std::thread::spawn(move || {
            let mut stream = listener.accept().unwrap().0;
            assert!(stream.read(&mut [0; 1000]).unwrap() > 0);
            std::io::Write::write_all(
                &mut stream,
                format!("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n{body}").as_bytes(),
            )
        });
        let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        Pinned { name: "abc", url, bytes: 3, sha256 }.fetch(&Reporter::default())
    };
    assert_eq!(fetch("abc").unwrap(), b"abc");
    assert!(crate::testing::message(fetch("abd")).contains("SHA-256"));
}
