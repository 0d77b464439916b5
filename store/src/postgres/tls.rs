//! libpq's `sslmode` and certificate files, on rustls.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    url::{Parameters, unusable},
    verifier::AnyName,
};
use crate::StoreError;

/// What is asked of the server's certificate.
#[derive(Debug)]
enum Trust {
    Anyone,
    SignedBy(RootCertStore),
    SignedByAndNamed(RootCertStore),
}

pub fn configure(parameters: &mut Parameters, home: Option<&Path>) -> Result<(SslMode, MakeRustlsConnect), StoreError> {
    let (mode, trust) = mode_and_trust(parameters.take("sslmode"), parameters.take("sslrootcert"), home)?;
    let provider = aws_lc_rs::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let builder = builder.map_err(StoreError::lasting)?;
    let any_name = |roots| Arc::new(AnyName { roots, algorithms });
    let builder = match trust {
        Trust::SignedByAndNamed(roots) => builder.with_root_certificates(roots),
        Trust::SignedBy(roots) => builder.dangerous().with_custom_certificate_verifier(any_name(Some(roots))),
        Trust::Anyone => builder.dangerous().with_custom_certificate_verifier(any_name(None)),
    };
    let mut config = match (parameters.take("sslcert"), parameters.take("sslkey")) {
        (None, None) => builder.with_no_client_auth(),
        (Some(chain), Some(key)) => {
            check_that_it_is_private(key.as_ref())?;
            // The cause is left out, since it can quote a line of the key.
            let key = PrivateKeyDer::from_pem_file(key)
                .map_err(|_| unreadable("sslkey", "it must be an unencrypted key in PEM"))?;
            let chain = certificates("sslcert", chain.as_ref())?;
            builder.with_client_auth_cert(chain, key).map_err(|error| unreadable("sslkey", error))?
        }
        _ => return Err(unusable("give `sslcert` and `sslkey` together")),
    };
    // A server insists on this name under `sslnegotiation=direct`.
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok((mode, MakeRustlsConnect::new(config)))
}

fn mode_and_trust(
    mode: Option<String>,
    roots: Option<String>,
    home: Option<&Path>,
) -> Result<(SslMode, Trust), StoreError> {
    let usual = |name| home.map(|home| home.join(if cfg!(windows) { "postgresql" } else { ".postgresql" }).join(name));
    let is_system = roots.as_deref() == Some("system");
    let name = mode.as_deref().unwrap_or(if is_system { "verify-full" } else { "prefer" });
    let mode = match name {
        "disable" | "allow" | "prefer" | "require" | "verify-ca" if is_system => {
            return Err(unusable(
                "`sslrootcert=system` needs `sslmode=verify-full`, since anyone can get such a certificate",
            ));
        }
        "disable" => return Ok((SslMode::Disable, Trust::Anyone)),
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => return Err(unusable("`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full")),
    };
    // Once libpq has roots it checks the chain, in every mode.
    let roots = match roots.map(PathBuf::from).or_else(|| usual("root.crt").filter(|file| file.exists())) {
        Some(_) if is_system => usable(rustls_native_certs::load_native_certs().certs)
            .ok_or_else(|| unusable("`sslrootcert=system` found no certificates on this system"))?,
        Some(file) => usable(certificates("sslrootcert", &file)?)
            .ok_or_else(|| unreadable("sslrootcert", "none of its certificates can be parsed"))?,
        None if name.starts_with("verify") => {
            return Err(unusable(format!(
                "`sslmode={name}` needs the authority's certificate: add `sslrootcert=FILE`, or with verify-full, \
                 `sslrootcert=system` for the authorities that the system trusts"
            )));
        }
        None => return Ok((mode, Trust::Anyone)),
    };
    if let Some(list) = usual("root.crl").filter(|file| file.exists()) {
        return Err(unusable(format!("revocation lists are not supported, and libpq would use {}", list.display())));
    }
    Ok((mode, if name == "verify-full" { Trust::SignedByAndNamed(roots) } else { Trust::SignedBy(roots) }))
}

/// Gives `None` if none of them can be a root.
fn usable(certificates: Vec<CertificateDer<'_>>) -> Option<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    (!roots.is_empty()).then_some(roots)
}

/// Root's key may be shared with its group, which is how a service gets one that it cannot change.
fn check_that_it_is_private(key: &Path) -> Result<(), StoreError> {
    #[cfg_attr(not(unix), expect(unused_variables))]
    let file = key.metadata().map_err(|error| unreadable("sslkey", error))?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        if file.mode() & if file.uid() == 0 { 0o037 } else { 0o077 } != 0 {
            return Err(unreadable("sslkey", "others can get at it; give it mode 600, or 640 if it is root's"));
        }
    }
    Ok(())
}

fn unreadable(parameter: &str, why: impl Display) -> StoreError {
    unusable(format!("cannot use the file of `{parameter}`: {why}"))
}

fn certificates(parameter: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>, StoreError> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(parameter, "it holds no certificate in PEM")),
        found => found.map_err(|error| unreadable(parameter, error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_in_the_home_folder_count_as_they_do_for_libpq() {
        let home = tempfile::tempdir().unwrap();
        let trust = |mode: &str| mode_and_trust(Some(mode.into()), None, Some(home.path())).map(|(_, trust)| trust);
        assert!(matches!(trust("require"), Ok(Trust::Anyone)));

        let folder = home.path().join(".postgresql");
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("root.crt"), rcgen::generate_simple_self_signed([]).unwrap().cert.pem()).unwrap();
        assert!(matches!(trust("require"), Ok(Trust::SignedBy(_))));
        assert!(matches!(trust("verify-full"), Ok(Trust::SignedByAndNamed(_))));

        std::fs::write(folder.join("root.crl"), "").unwrap();
        assert!(trust("verify-full").unwrap_err().to_string().contains("revocation"));
    }
}
