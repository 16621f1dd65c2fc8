//! Client certificates, made with openssl as people make them.

use std::{fs, path::Path};

use super::{
    cluster::Cluster,
    process::{isolated, run},
};

pub const P256: &str = "openssl ecparam -genkey -name prime256v1 -out key";
pub const ADMINISTRATOR: &str = "/CN=certified/O=system:masters";
/// PEM with a certificate that is not DER, and one that is not even base64.
pub const DAMAGED: &str = "a comment\n-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n\
                           -----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n";

/// Both as PEM.
pub struct ClientCertificate {
    pub certificate: String,
    pub key: String,
}

impl ClientCertificate {
    /// `keygen` is a command that writes the file `key`.
    pub fn v3(keygen: &str, subject: &str) -> Self {
        let sign =
            "echo extendedKeyUsage=clientAuth >extensions; openssl x509 -req -extfile extensions $signing";
        Self::issue(keygen, subject, sign, 3)
    }

    /// As MicroK8s makes them. Since OpenSSL 3.2, v1 has to be asked for.
    pub fn v1(keygen: &str, subject: &str) -> Self {
        let sign = "openssl req -config /dev/null -x509v1 $signing || openssl x509 -req $signing";
        Self::issue(keygen, subject, sign, 1)
    }

    fn issue(keygen: &str, subject: &str, sign: &str, version: u8) -> Self {
        let (dir, ca) = (tempfile::tempdir().unwrap(), Cluster::shared().dir.join("client-ca"));
        let script = format!(
            "{keygen}; openssl req -new -key key -subj {subject} -out request
             signing='-in request -CA {0}.crt -CAkey {0}.key -set_serial 1 -days 2 -out certificate'; {sign}
             openssl x509 -in certificate -noout -text | grep 'Version: {version}'",
            ca.display()
        );
        shell(dir.path(), &script);
        let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
        Self { certificate: read("certificate"), key: read("key") }
    }
}

#[track_caller]
pub fn shell(dir: &Path, script: &str) {
    let ended = run(isolated("sh").args(["-ec", script]).current_dir(dir));
    assert_eq!(ended.code, Some(0), "{script}\n{}", ended.stderr);
}
