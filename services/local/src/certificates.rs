//! The certificates of `--mtls`: a CA, and one each for the allocator and its callers.

use std::{
    error::Error,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair,
};

/// Lists the names that the certificates were made for, and marks the folder as muster's.
const NAMES: &str = "names.txt";

/// The folder of the allocator's own certificate, and that of the CA which it trusts.
pub(crate) struct Folders {
    pub server: PathBuf,
    pub clients: PathBuf,
}

/// Keeps those of an earlier run if they are for the same names, so that callers' copies still work.
pub(crate) fn ensure(folder: &Path, names: Vec<String>) -> Result<Folders, Box<dyn Error>> {
    let folders = Folders { server: folder.join("server"), clients: folder.join("server/clients") };
    let (marker, listed) = (folder.join(NAMES), names.join("\n"));
    match fs::read_to_string(&marker) {
        Ok(made_for) if made_for == listed => return Ok(folders),
        Err(_) if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) => {
            return Err(
                "it holds files that muster did not make; choose an empty or new folder".into()
            );
        }
        _ => fs::create_dir_all(&folders.clients)?,
    }
    write(&marker, "")?;
    write(&folder.join(".gitignore"), "*\n")?;

    let named = |name: &str, hosts: Vec<String>| {
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.use_authority_key_identifier_extension = true;
        Ok::<_, rcgen::Error>(params)
    };
    let mut ca = named("muster local CA", Vec::new())?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
    write(&folder.join("ca.crt"), &ca.pem())?;
    write(&folders.clients.join("ca.crt"), &ca.pem())?;
    for (stem, mut params, purpose) in [
        (
            folders.server.join("tls"),
            named("muster local", names)?,
            ExtendedKeyUsagePurpose::ServerAuth,
        ),
        (
            folder.join("client"),
            named("muster client", Vec::new())?,
            ExtendedKeyUsagePurpose::ClientAuth,
        ),
    ] {
        let key = KeyPair::generate()?;
        params.extended_key_usages = vec![purpose];
        write(&stem.with_extension("crt"), &params.signed_by(&key, &ca)?.pem())?;
        write(&stem.with_extension("key"), &key.serialize_pem())?;
    }
    write(&marker, &listed)?;
    Ok(folders)
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).write(true).truncate(true).open(path)?.write_all(text.as_bytes())
}
