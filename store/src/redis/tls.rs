//! What a URL says of certificates, under the names that redis-py gives it.

use redis::{Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, TlsCertificates};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::url::{Parameters, refusal};
use crate::StoreError;

const PARAMETERS: [&str; 5] = ["ssl_ca_certs", "ssl_cert_reqs", "ssl_certfile", "ssl_check_hostname", "ssl_keyfile"];

pub fn configure(info: ConnectionInfo, parameters: &mut Parameters) -> Result<ConnectionInfo, StoreError> {
    if !matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
        return match PARAMETERS.into_iter().find(|name| parameters.take(name).is_some()) {
            Some(name) => Err(refusal(format!("`{name}` is for TLS, so write rediss://"))),
            None => Ok(info),
        };
    }
    let certificates = certificates(parameters)?;
    let accepts_any = match parameters.take("ssl_cert_reqs").map(|value| value.to_ascii_lowercase()).as_deref() {
        None | Some("required" | "cert_required") => false,
        Some("none" | "cert_none") if certificates.root_cert.is_some() => {
            return Err(refusal("`ssl_cert_reqs=none` accepts any certificate, so `ssl_ca_certs` would not count"));
        }
        Some("none" | "cert_none") => true,
        Some(_) => return Err(refusal("`ssl_cert_reqs` must be required or none")),
    };
    let checks_name = parameters.take_switch("ssl_check_hostname")?;
    if checks_name == Some(false) && !accepts_any && certificates.root_cert.is_none() {
        return Err(refusal(
            "`ssl_check_hostname=false` needs `ssl_ca_certs`, since anyone can get a public certificate",
        ));
    } else if checks_name == Some(true) && accepts_any {
        return Err(refusal("`ssl_cert_reqs=none` accepts any certificate, so `ssl_check_hostname` would not count"));
    }

    // The cause is left out, since it can quote a line of the key.
    let client = Client::build_with_tls(info, certificates).map_err(|_| {
        refusal(
            "the files of `ssl_ca_certs` and `ssl_certfile` need valid certificates, and `ssl_keyfile` an \
             unencrypted key",
        )
    })?;
    let info = client.get_connection_info().clone();
    let mut address = info.addr().clone();
    address.set_danger_accept_invalid_hostnames(checks_name == Some(false));
    if let ConnectionAddr::TcpTls { insecure, .. } = &mut address {
        *insecure = accepts_any;
    }
    Ok(info.set_addr(address))
}

fn certificates(parameters: &mut Parameters) -> Result<TlsCertificates, StoreError> {
    let mut read = |name: &str| {
        let unreadable = |why: &dyn std::fmt::Display| refusal(format!("cannot use the file of `{name}`: {why}"));
        let pem = parameters.take(name).map(std::fs::read).transpose().map_err(|error| unreadable(&error))?;
        match pem {
            Some(pem) if name != "ssl_keyfile" && CertificateDer::from_pem_slice(&pem).is_err() => {
                Err(unreadable(&"it holds no certificate in PEM"))
            }
            pem => Ok(pem),
        }
    };
    let client_tls = match (read("ssl_certfile")?, read("ssl_keyfile")?) {
        (None, None) => None,
        (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
        _ => return Err(refusal("give `ssl_certfile` and `ssl_keyfile` together")),
    };
    Ok(TlsCertificates { client_tls, root_cert: read("ssl_ca_certs")? })
}
