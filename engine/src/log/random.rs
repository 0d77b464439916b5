//! The source of the secrets and ids that are stored.

pub fn random() -> [u8; 16] {
    #[cfg(feature = "crash-hook")]
    if let Some(drawn) = DRAWN.get() {
        DRAWN.set(Some(drawn + 1));
        let bytes = crate::json::Hasher::keyed("seeded", &drawn.to_le_bytes()).finish();
        return uuid::Builder::from_random_bytes(bytes).into_uuid().into_bytes();
    }
    uuid::Uuid::new_v4().into_bytes()
}

#[cfg(feature = "crash-hook")]
thread_local!(static DRAWN: std::cell::Cell<Option<u128>> = const { std::cell::Cell::new(None) });

/// Makes what this thread draws from now on follow from a seed, so that anyone can guess it. Ids decide shards and the
/// order of lists, so without this a simulation would not play out the same twice.
#[cfg(feature = "crash-hook")]
pub fn make_secrets_guessable(seed: u64) {
    DRAWN.set(Some(u128::from(seed) << 64));
}
