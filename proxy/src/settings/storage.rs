//! `store` and `keys`.

use std::path::Path;

use mrtr::{
    ServerBuilder,
    store::{self, AnyStore, Encrypted, EncryptionKey},
};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use regex::{Captures, Regex};

use super::{Place, shape::File, source::Source};
use crate::Error;

pub struct Storage {
    url: String,
    pub place: Place,
    /// The first key encrypts, and any of them can decrypt.
    keys: Vec<EncryptionKey>,
}

impl Storage {
    pub(super) fn read(source: &Source, file: &File) -> Result<Self, Error> {
        let url =
            source.optional(file.store.as_ref())?.map_or("memory".into(), |url| from_folder(&url, &source.folder()));
        let keys = match &file.keys {
            Some(keys) if keys.get_ref().0.is_empty() => return Err(source.mistake(keys, "it is empty")),
            Some(keys) => {
                let parsed = keys.get_ref().0.iter().map(|key| key.parse()).collect::<Result<_, _>>();
                parsed.map_err(|error| source.mistake(keys, error))?
            }
            None => Vec::new(),
        };
        Ok(Self { url, place: file.store.as_ref().map(|store| source.place(store)).unwrap_or_default(), keys })
    }

    /// Whether nothing that it holds outlives the process.
    pub fn is_memory(&self) -> bool {
        self.url.to_lowercase().starts_with("memory")
    }

    /// The store as it is, without its keys.
    pub async fn open(&self) -> Result<AnyStore, Error> {
        store::open(&self.url).await.map_err(|error| self.place.mistake(error))
    }

    pub fn install(&self, store: &AnyStore, server: ServerBuilder) -> ServerBuilder {
        let mut keys = self.keys.iter().cloned();
        match keys.next() {
            Some(key) => server.store(Encrypted::new(store.clone(), key).also_read_with(keys)),
            None => server.store(store.clone()),
        }
    }
}

/// Makes the files in a store's URL start from `folder`: a database's, or those of its certificates.
fn from_folder(url: &str, folder: &Path) -> String {
    const FILE: &str =
        "(?i)(^sqlite:(?://)?|[?&](?:sslrootcert|sslcert|sslkey|ssl_ca_certs|ssl_certfile|ssl_keyfile)=)([^&]*)";
    // The store will percent-decode the path, so the folder is encoded to match.
    const SPECIAL: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'&').add(b'#').add(b'+').add(b'@');
    let folder = utf8_percent_encode(&folder.to_string_lossy(), SPECIAL).to_string();
    let start_there = |found: &Captures| match &found[2] {
        "" | ":memory:" => found[0].to_owned(),
        "system" if found[1].ends_with("sslrootcert=") => found[0].to_owned(),
        path if Path::new(&*percent_decode_str(path).decode_utf8_lossy()).is_absolute() => found[0].to_owned(),
        path => format!("{}{}", &found[1], Path::new(&folder).join(path).display()),
    };
    Regex::new(FILE).expect("the pattern is valid").replace_all(url, start_there).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_relative_files_move() {
        for (written, opened) in [
            ("sqlite://a&b.db", "sqlite:///my%25/a&b.db"),
            ("SQLite:a.db", "SQLite:/my%25/a.db"),
            ("sqlite://system", "sqlite:///my%25/system"),
            ("sqlite:///a.db", "sqlite:///a.db"),
            (
                "rediss://h?db=1&ssl_ca_certs=ca.pem&ssl_keyfile=%2Fk",
                "rediss://h?db=1&ssl_ca_certs=/my%25/ca.pem&ssl_keyfile=%2Fk",
            ),
            ("postgres://h/d?sslrootcert=system&sslcert=c", "postgres://h/d?sslrootcert=system&sslcert=/my%25/c"),
        ] {
            assert_eq!(from_folder(written, Path::new("/my%")), opened);
        }
    }
}
