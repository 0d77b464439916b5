//! `store` and `keys`.

use mrtr::{
    ServerBuilder,
    store::{self, Encrypted, EncryptionKey},
};

use super::{Place, shape::File, source::Source};
use crate::Error;

pub struct Storage {
    url: String,
    place: Place,
    /// The first key encrypts, and any of them can decrypt.
    keys: Vec<EncryptionKey>,
}

impl Storage {
    pub(super) fn read(source: &Source, file: &File) -> Result<Self, Error> {
        let mut url = source.optional(file.store.as_ref())?.unwrap_or_else(|| "memory".into());
        if let Some((scheme, rest)) = url.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("sqlite")) {
            // The store will percent-decode the URL's path, so the folder is encoded to match.
            let folder = source.folder().to_string_lossy().replace('%', "%25").replace('?', "%3F");
            let path = rest.strip_prefix("//").unwrap_or(rest);
            if !matches!(path, "" | ":memory:") {
                url = format!("{scheme}://{}", std::path::Path::new(&folder).join(path).display());
            }
        }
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

    /// Opens the store, and returns a function that gives it to a server's builder, which is made later.
    pub async fn open(&self) -> Result<impl FnOnce(ServerBuilder) -> ServerBuilder, Error> {
        let store = store::open(&self.url).await.map_err(|error| self.place.mistake(error))?;
        let mut keys = self.keys.iter().cloned();
        Ok(move |server: ServerBuilder| match keys.next() {
            Some(key) => server.store(Encrypted::new(store, key).also_read_with(keys)),
            None => server.store(store),
        })
    }
}
