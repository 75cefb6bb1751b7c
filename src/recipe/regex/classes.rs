//! What Java means by `\p{name}`.

/// Java's name, the class in ASCII, and the class under `(?U)`.
const CLASSES: [(&str, &str, &str); 16] = [
    ("Lower", "a-z", r"\p{Lowercase}"),
    ("Upper", "A-Z", r"\p{Uppercase}"),
    ("ASCII", r"\x00-\x7F", r"\x00-\x7F"),
    ("Alpha", "a-zA-Z", r"\p{Alphabetic}"),
    ("Digit", "0-9", r"\d"),
    ("Alnum", "a-zA-Z0-9", r"\p{Alphabetic}\d"),
    ("Punct", r"\x21-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E", r"\p{P}"),
    ("Graph", r"\x21-\x7E", r"[^\s\p{Cc}\p{Cn}]"),
    ("Print", r"\x20-\x7E", r"[^\p{Zl}\p{Zp}\p{Cc}\p{Cn}]"),
    ("Blank", r"\x20\t", r"\p{Zs}\t"),
    ("Cntrl", r"\x00-\x1F\x7F", r"\p{Cc}"),
    ("XDigit", "0-9a-fA-F", r"\d\p{Hex_Digit}"),
    ("Space", r"\x20\t-\r", r"\s"),
    ("Word", "a-zA-Z0-9_", r"\w"),
    ("javaLetterOrDigit", r"\p{L}\d", r"\p{L}\d"),
    ("javaWhitespace", r"[[\s\x1C-\x1F]&&[^\x{85}\x{A0}\x{2007}\x{202F}]]", r"\s"),
];

/// The Unicode blocks that recipes name to strip accents.
const BLOCKS: [(&str, &str); 3] = [
    ("basiclatin", r"\x00-\x7F"),
    ("latin1supplement", r"\x{80}-\x{FF}"),
    ("combiningdiacriticalmarks", r"\x{300}-\x{36F}"),
];

/// The inside of a class.
pub(super) fn property(name: &str, is_unicode: bool) -> Result<String, String> {
    let class = |name: &str| CLASSES.iter().find(|(own, ..)| *own == name);
    if let Some((_, ascii, unicode)) = class(name) {
        return Ok(if is_unicode { unicode } else { ascii }.to_string());
    }
    let bare = name.strip_prefix("Is").or(name.strip_prefix("java")).unwrap_or(name);
    let block = name.strip_prefix("In").map(|block| block.replace([' ', '_', '-'], "").to_lowercase());
    let source = match (class(bare), BLOCKS.iter().find(|(own, _)| block.as_deref() == Some(own))) {
        (Some((.., source)), _) | (_, Some((_, source))) => source.to_string(),
        _ => format!(r"\p{{{bare}}}"),
    };
    let unknown = |_| format!(r"`\p{{{name}}}` is not a known class, as `\p{{L}}` and `\p{{IsGreek}}` are");
    regex_syntax::parse(&format!("[{source}]")).map(|_| source).map_err(unknown)
}
