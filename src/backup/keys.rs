//! The age keys that Secrets are encrypted to and decrypted with. No error quotes one.

#![allow(
    deprecated,
    reason = "every release of age reads X25519 and SSH keys, and people have those"
)]

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use age::secrecy::{ExposeSecret, SecretString};
use age::{DecryptError, Decryptor, Encryptor, IdentityFile, pq, ssh, x25519};
use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;

use super::files;
use crate::yaml;

/// Public keys.
pub struct Recipients(Vec<Box<dyn age::Recipient + Send>>);

impl Recipients {
    /// Each is a key, or a file of keys, one on a line.
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let mut all = Vec::new();
        for argument in arguments {
            let path = Path::new(argument);
            let text = if path.exists() { read(path)? } else { argument.clone() };
            let keys: Option<Vec<_>> = lines(&text).map(recipient).collect();
            all.extend(keys.filter(|keys| !keys.is_empty()).context(
                "expected a public key (age1…, ssh-ed25519 or ssh-rsa), or a file of such keys",
            )?);
        }
        let all = Self(all);
        // age refuses some mixtures of keys, and that must show before anything is planned.
        all.encrypt("")?;
        Ok(all)
    }

    /// The public half of the key in this file.
    pub fn of_key(path: &Path) -> Result<Self> {
        Ok(Self(identity_file(&read(path)?, path)?.to_recipients()?))
    }

    /// Makes the file, unless another run is first.
    pub fn of_new_key(path: &Path) -> Result<Self> {
        let (key, folder) = (x25519::Identity::generate(), path.parent().unwrap_or(path));
        let text =
            format!("# public key: {}\n{}\n", key.to_public(), key.to_string().expose_secret());
        files::make_folder(folder)?;
        match files::prepare(folder, text.as_bytes())?.persist_noclobber(path) {
            Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => {
                bail!(refused.error)
            }
            _ => files::sync_folder(folder)?,
        }
        Self::of_key(path)
    }

    pub(super) fn encrypt(&self, text: &str) -> Result<Vec<u8>> {
        let recipients = self.0.iter().map(|recipient| &**recipient as &dyn age::Recipient);
        let mut writer = Encryptor::with_recipients(recipients)?.wrap_output(Vec::new())?;
        writer.write_all(text.as_bytes())?;
        Ok(writer.finish()?)
    }
}

fn recipient(text: &str) -> Option<Box<dyn age::Recipient + Send>> {
    fn parsed<R>(text: &str) -> Option<Box<dyn age::Recipient + Send>>
    where
        R: std::str::FromStr + age::Recipient + Send + 'static,
    {
        Some(Box::new(text.parse::<R>().ok()?))
    }
    parsed::<x25519::Recipient>(text)
        .or_else(|| parsed::<pq::Recipient>(text))
        .or_else(|| parsed::<ssh::Recipient>(text))
}

/// Private keys.
#[derive(Default)]
pub struct Identities(Vec<Box<dyn age::Identity>>);

impl Identities {
    /// Adds a file of age keys, or an SSH key. `passphrase` is asked only if the key has one.
    pub async fn add(
        &mut self,
        path: &Path,
        passphrase: impl AsyncFnOnce() -> Result<SecretString>,
    ) -> Result<()> {
        let (text, name) = (read(path)?, path.display());
        let normal = lines(&text).join("\n") + "\n";
        let key = match ssh::Identity::from_buffer(normal.as_bytes(), None) {
            Ok(ssh::Identity::Unencrypted(key)) => key,
            Ok(ssh::Identity::Encrypted(key)) => key
                .decrypt(passphrase().await?)
                .map_err(|_| anyhow!("that is not the passphrase of {name}"))?,
            Ok(ssh::Identity::Unsupported(_)) => {
                bail!("{name} is a kind of SSH key that age cannot use")
            }
            Err(_) => {
                let keys = identity_file(&text, path)?.into_identities()?;
                self.0.extend(keys.into_iter().map(|key| key as Box<dyn age::Identity>));
                return Ok(());
            }
        };
        self.0.push(Box::new(ssh::Identity::from(key)));
        Ok(())
    }

    /// None if no key fits.
    pub(super) fn decrypt(&self, bytes: &[u8]) -> Result<Option<String>> {
        let keys = self.0.iter().map(|key| &**key);
        match Decryptor::new_buffered(bytes)?.decrypt(keys) {
            Err(DecryptError::NoMatchingKeys) => Ok(None),
            reader => Ok(Some(std::io::read_to_string(reader?)?)),
        }
    }
}

fn identity_file(text: &str, path: &Path) -> Result<IdentityFile<age::NoCallbacks>> {
    ensure!(lines(text).next().is_some(), "{} holds no key", path.display());
    IdentityFile::from_buffer(lines(text).join("\n").as_bytes())
        .map_err(|_| anyhow!("{} is not a private key of age or SSH", path.display()))
}

/// A pipe will do, so that a key from a vault need not be written to disk.
fn read(path: &Path) -> Result<String> {
    let text = File::open(path).map_err(Into::into).and_then(yaml::read);
    text.with_context(|| format!("cannot read {}", path.display()))
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}
