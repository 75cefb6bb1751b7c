//! Whether a PGP message was signed by a key that the job trusts.

use pgp::composed::{Deserializable, Message, SignedPublicKey, VerificationResult};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{KeyFlags, Signature, SignatureType};
use pgp::types::{ExpirationDuration, KeyDetails, Tag, Timestamp, VerifyingKey};

use crate::diagnostic::{Code, Diagnostic};

const KEY_ARMOR: &str = "-----BEGIN PGP ";

/// A job's `signed_by`: each primary key, and each subkey that may sign.
pub(super) struct Signers(Vec<SigningKey>);

struct SigningKey {
    key: Box<dyn VerifyingKey + Send + Sync>,
    is_revoked: bool,
    /// In seconds since 1970.
    expires: Option<u64>,
}

fn end_of(start: Timestamp, lifetime: Option<ExpirationDuration>) -> Option<u64> {
    Some(u64::from(start.as_secs()) + u64::from(lifetime?.as_secs()?))
}

/// The self-signature that is in force. One without key flags, such as names a revoker, says nothing of the key's life.
fn latest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|own| (own.key_flags() != KeyFlags::default(), own.created().map(Timestamp::as_secs)))
}

fn signing_keys(certificate: &SignedPublicKey) -> Vec<SigningKey> {
    let (primary, details) = (&certificate.primary_key, &certificate.details);
    let on_users = details.users.iter().flat_map(|user| {
        user.signatures.iter().filter(|own| own.verify_certification(primary, Tag::UserId, &user.id).is_ok())
    });
    let direct = details.direct_signatures.iter().filter(|own| own.verify_key(primary).is_ok());
    let expires =
        latest(on_users.chain(direct)).and_then(|own| end_of(primary.created_at(), own.key_expiration_time()));
    let is_revoked = !details.revocation_signatures.is_empty();
    let mut keys = vec![SigningKey { key: Box::new(primary.clone()), is_revoked, expires }];
    for subkey in certificate.public_subkeys.iter().filter(|subkey| subkey.verify_bindings(primary).is_ok()) {
        let of_type = |kind| subkey.signatures.iter().filter(move |own| own.typ() == Some(kind));
        let binding = latest(of_type(SignatureType::SubkeyBinding)).filter(|binding| binding.key_flags().sign());
        keys.extend(binding.map(|binding| SigningKey {
            key: Box::new(subkey.key.clone()),
            is_revoked: is_revoked || of_type(SignatureType::SubkeyRevocation).next().is_some(),
            expires: end_of(subkey.key.created_at(), binding.key_expiration_time()).into_iter().chain(expires).min(),
        }));
    }
    keys
}

impl Signers {
    /// From one or more armored blocks. `None` if any of them has no public key.
    pub fn parse(text: &str) -> Option<Self> {
        let mut keys = Vec::new();
        for (start, _) in text.match_indices(KEY_ARMOR) {
            let (block, _) = SignedPublicKey::from_string_many(&text[start..]).ok()?;
            let certificates = block.collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty())?;
            keys.extend(certificates.iter().flat_map(signing_keys));
        }
        (!keys.is_empty()).then_some(Self(keys))
    }

    /// The message has been read to its end.
    pub fn verify(&self, message: &Message) -> Result<(), Diagnostic> {
        let keys = Vec::from_iter(self.0.iter().map(|own| &*own.key as &dyn VerifyingKey));
        let results = message.verify_nested(&keys).unwrap_or_default();
        let valid = self.0.iter().zip(&results).filter_map(|(key, result)| match result {
            VerificationResult::Valid(signature) => Some((key, signature)),
            VerificationResult::Invalid => None,
        });
        // An older copy of a key must not outweigh its revocation, or hide that its life was extended.
        let verdicts = valid.map(|(key, signature)| (key.is_revoked, key.accepts(signature)));
        let deciding = verdicts.max_by_key(|(is_revoked, verdict)| (*is_revoked, verdict.is_ok()));
        deciding.map_or_else(|| Err(self.why_invalid(message)), |(_, verdict)| verdict)
    }

    fn why_invalid(&self, message: &Message) -> Diagnostic {
        let Message::Signed { reader, .. } = message else { return unsigned(&[]) };
        let signatures = reader.signatures().ok().flatten().unwrap_or_default();
        let issuers = Vec::from_iter(signatures.iter().flat_map(|own| own.signature().issuer_key_id()));
        if self.0.iter().any(|own| issuers.contains(&&own.key.legacy_key_id())) {
            return Diagnostic::new(Code::Signature, "it has been changed since it was signed")
                .advise("have it sent again");
        }
        let issuer =
            issuers.first().map_or("another key".into(), |id| format!("the key {}", id.to_string().to_uppercase()));
        Diagnostic::new(Code::Signature, format!("it is signed by {issuer}, which is not in [read.decrypt] signed_by"))
            .advise("if the sender confirms that it has a new key, add that key")
    }
}

impl SigningKey {
    fn accepts(&self, signature: &Signature) -> Result<(), Diagnostic> {
        let made = signature.created().unwrap_or_else(Timestamp::now);
        let is_past = |end: Option<u64>, time: Timestamp| end.is_some_and(|end| end <= time.as_secs().into());
        let (fault, remedy) = match () {
            () if self.is_revoked => ("has been revoked", "have it signed with the sender's new key"),
            () if is_past(self.expires, made) => (
                "had expired by then",
                "if the sender has extended the key, put its new export in [read.decrypt] signed_by",
            ),
            () if is_past(end_of(made, signature.signature_expiration_time()), Timestamp::now()) => {
                ("made a signature that has since expired", "have it signed again")
            }
            () if signature.hash_alg() == Some(HashAlgorithm::Md5) => {
                ("used MD5, and so proves nothing", "have it signed with SHA-256")
            }
            () => return Ok(()),
        };
        let id = self.key.legacy_key_id().to_string().to_uppercase();
        Err(Diagnostic::new(Code::Signature, format!("it is signed by the key {id}, which {fault}")).advise(remedy))
    }
}

/// Whether a file starts as a signed message does: compressed, or with a signature packet of either kind.
pub(super) fn may_be_signed(head: &[u8]) -> bool {
    matches!(head, [0xa0..=0xa3 | 0xc8 | 0x90 | 0xc4 | 0x88 | 0x89 | 0xc2, ..])
}

/// For content that starts with `head`, and that no signature covers.
pub(super) fn unsigned(head: &[u8]) -> Diagnostic {
    let cause = match head.trim_ascii_start().starts_with(b"-----BEGIN PGP SIGNED MESSAGE-----") {
        true => "it has a cleartext signature, which leaves out the spaces and tabs that end its lines",
        false => "it is not signed, and [read.decrypt] signed_by is set",
    };
    Diagnostic::new(Code::Signature, cause).advise("have the whole file signed, as `gpg --sign` does")
}
