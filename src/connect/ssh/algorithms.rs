//! The SSH algorithms that are offered, and what to say when a server takes none of them.

use russh::client::{Config, GexParams};
use russh::{AlgorithmKind, cipher, kex};

use super::host_key::Trust;
use crate::connect::StoreError;

/// In OpenSSH's order. russh by itself offers no NIST curve, and no fixed group above 2048 bits.
const KEY_EXCHANGES: &[kex::Name] = &[
    kex::MLKEM768X25519_SHA256,
    kex::CURVE25519,
    kex::CURVE25519_PRE_RFC_8731,
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP521,
    kex::DH_GEX_SHA256,
    kex::DH_G16_SHA512,
    kex::DH_G18_SHA512,
    kex::DH_G14_SHA256,
    // These two announce extensions. The second is the defence against the Terrapin attack.
    kex::EXTENSION_SUPPORT_AS_CLIENT,
    kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT,
];

/// In bits, for a group that the server chooses. The smallest is that of RFC 8270.
const SMALLEST_GROUP: usize = 2048;
const LARGEST_GROUP: usize = 8192;

const REMEDY: &str = "ask the server's owner to enable";

pub fn offer(config: &mut Config, trust: &Trust) -> Result<(), russh::Error> {
    config.preferred.kex = KEY_EXCHANGES.into();
    config.gex = GexParams::new(SMALLEST_GROUP, LARGEST_GROUP, LARGEST_GROUP)?;
    config.preferred.cipher.to_mut().push(cipher::AES_128_GCM);
    config.preferred.key.to_mut().sort_by_key(|algorithm| !trust.knows(algorithm));
    Ok(())
}

pub fn none_shared(origin: &str, kind: &AlgorithmKind, ours: &[String], theirs: &[String]) -> StoreError {
    let kind = match kind {
        AlgorithmKind::Kex => "key exchange",
        AlgorithmKind::Key => "kind of host key",
        AlgorithmKind::Cipher => "cipher",
        AlgorithmKind::Compression => "compression",
        AlgorithmKind::Mac => "MAC",
    };
    let is_algorithm = |name: &&str| !name.starts_with("ext-info-") && !name.starts_with("kex-strict-");
    let [ours, theirs] =
        [ours, theirs].map(|names| Vec::from_iter(names.iter().map(String::as_str).filter(is_algorithm)).join(", "));
    StoreError::refused(format!("{origin} shares no {kind} with ingestd, as it offers only {theirs}"))
        .advise(format!("{REMEDY} one of {ours}"))
}

/// For an exchange that both sides have, but cannot carry out. As a rule the server's group is too small.
pub fn exchange_failed(origin: &str, reason: &str) -> StoreError {
    StoreError::refused(format!("{origin}: the key exchange failed ({reason})"))
        .advise(format!("{REMEDY} curve25519-sha256, or a group of {SMALLEST_GROUP} bits or more"))
}
