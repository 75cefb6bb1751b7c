//! Distances between texts, with the formulas of SimMetrics, which Wrangler uses; and word stems.

use std::collections::BTreeMap;

use tantivy_stemmers::algorithms::english_porter;
use textdistance::{Algorithm, DamerauLevenshtein, Jaro, LCSSeq, LCSStr, Levenshtein};

use crate::recipe::arguments::unknown;
use crate::recipe::data::{Frame, Value, Vector};
use crate::recipe::definition::Use::{Text, Writes};
use crate::recipe::definition::{Action, Definition, Kind, Slot};
use crate::recipe::directives::cells::text_of;
use crate::schema::Type;

/// The first five compare characters, and the rest after `identity` words.
const METHODS: [&str; 14] = [
    "levenshtein",
    "damerau-levenshtein",
    "jaro",
    "longest-common-subsequence",
    "longest-common-substring",
    "identity",
    "cosine",
    "euclidean",
    "block",
    "dice",
    "jaccard",
    "generalized-jaccard",
    "simon-white",
    "overlap-cofficient",
];
/// Comparing characters takes time and memory by the product of the lengths.
const MOST_PAIRS: usize = 4_000_000;

struct Score {
    distance: f32,
    similarity: f32,
}

impl Score {
    fn similar(similarity: f32) -> Self {
        Self { distance: 1.0 - similarity, similarity }
    }

    fn apart(distance: f32, most: f32) -> Self {
        Self { distance, similarity: 1.0 - distance / most }
    }
}

pub(super) fn definitions() -> Vec<Definition> {
    vec![
        measure(
            "text-distance",
            "block-distance",
            "Adds how far two texts are apart; 0 if equal, null or empty.",
            |score| score.distance,
        ),
        measure(
            "text-metric",
            "block-metric",
            "Adds how alike two texts are, from 0 to 1; 0 if null or empty.",
            |score| score.similarity,
        ),
        Definition::on_column(
            "stemming",
            Slot::column("column", Text),
            "Adds the list `column_porter` of the Porter stems of English words, from a text or a list.",
            "stemming :review",
            stem_column,
        ),
    ]
}

fn measure(name: &str, block: &'static str, help: &str, pick: fn(Score) -> f32) -> Definition {
    let slots = [
        Slot::new("method", Kind::Text(&METHODS)),
        Slot::column("first", Text),
        Slot::column("second", Text),
        Slot::column("target", Writes),
    ];
    Definition::new(name, slots, help, &format!("{name} 'levenshtein' :billed_to :shipped_to :score"), move |args| {
        let [method, first, second, target] = ["method", "first", "second", "target"].map(|slot| args.string(slot));
        let method = method.to_lowercase().replace(block, "block");
        let known = METHODS.iter().position(|known| *known == method);
        Action::each(move |frame| {
            if known.is_none() {
                frame.warn(format!("it uses `cosine` for the {}", unknown("method", &method, &METHODS)));
            }
            let (first, second) = (frame.get_or_nulls(&first), frame.get_or_nulls(&second));
            let scores = frame.build(|row| {
                let score = match (first.get(row).as_str(), second.get(row).as_str()) {
                    (None | Some(""), _) | (_, None | Some("")) => return Ok(0f32.into()),
                    (Some(first), Some(second)) if matches!(known, Some(..5)) => by_characters(&method, first, second)?,
                    (Some(first), Some(second)) => by_words(&method, first, second),
                };
                Ok(pick(score).into())
            });
            frame.put(&target, scores.or_typed(Type::Float));
        })
    })
}

fn by_characters(method: &str, first: &str, second: &str) -> Result<Score, String> {
    let [first, second] = [first, second].map(|text| text.encode_utf16().collect::<Vec<_>>());
    if first.len() * second.len() > MOST_PAIRS {
        return Err(format!(
            "the two lengths multiply to more than {MOST_PAIRS}, which is the limit; compare by words"
        ));
    }
    let (longer, both) = (first.len().max(second.len()) as f32, first.len() + second.len());
    let sharing = |len: usize| Score { distance: (both - 2 * len) as f32, similarity: len as f32 / longer };
    Ok(match method {
        "levenshtein" => Score::apart(Levenshtein::default().for_vec(&first, &second).val() as f32, longer),
        "damerau-levenshtein" => {
            let restricted = DamerauLevenshtein { restricted: true, ..Default::default() };
            Score::apart(restricted.for_vec(&first, &second).val() as f32, longer)
        }
        "jaro" => Score::similar(Jaro::default().for_vec(&first, &second).nval() as f32),
        "longest-common-subsequence" => sharing(LCSSeq::default().for_vec(&first, &second).val()),
        _ => sharing(LCSStr::default().for_vec(&first, &second).val()),
    })
}

/// The crate's measures of these names count repeats where SimMetrics does not, and the other way round.
fn by_words(method: &str, first: &str, second: &str) -> Score {
    if method == "identity" {
        return Score::similar(f32::from(first == second));
    }
    let mut counts = BTreeMap::<&str, [f64; 2]>::new();
    for (side, text) in [first, second].into_iter().enumerate() {
        for word in text.split_ascii_whitespace() {
            let mut count = |token| counts.entry(token).or_default()[side] += 1.0;
            if method == "simon-white" && word.chars().nth(1).is_some() {
                let pairs = word.char_indices().zip(word.char_indices().skip(1));
                pairs.for_each(|((start, _), (next, letter))| count(&word[start..next + letter.len_utf8()]));
            } else {
                count(word);
            }
        }
    }
    let most = if ["dice", "jaccard", "overlap-cofficient"].contains(&method) { 1.0 } else { f64::MAX };
    let sum = |term: fn(f64, f64) -> f64| counts.values().map(|[a, b]| term(a.min(most), b.min(most))).sum::<f64>();
    let (firsts, seconds, shared) = (sum(|a, _| a), sum(|_, b| b), sum(f64::min));
    Score::similar(match method {
        _ if counts.is_empty() => 1.0,
        "euclidean" => return Score::apart(sum(|a, b| (a - b).powi(2)).sqrt() as f32, firsts.hypot(seconds) as f32),
        "block" => return Score::apart(sum(|a, b| (a - b).abs()) as f32, (firsts + seconds) as f32),
        _ if shared == 0.0 => 0.0,
        "dice" | "simon-white" => 2.0 * shared / (firsts + seconds),
        "jaccard" | "generalized-jaccard" => shared / sum(f64::max),
        "overlap-cofficient" => shared / firsts.min(seconds),
        _ => sum(|a, b| a * b) / (sum(|a, _| a * a) * sum(|_, b| b * b)).sqrt(),
    } as f32)
}

fn stem_column(frame: &mut Frame, name: &str) {
    let stems = match frame.get(name) {
        None => Vector::Constant(Value::List([].into()), frame.len()),
        Some(values) => frame.map(&values, |value| match &value {
            Value::Null => Ok(value),
            Value::Text(text) => Ok(Value::List(stems(text).collect())),
            Value::List(items) => {
                let texts = items.iter().map(text_of).collect::<Result<Vec<_>, _>>()?;
                Ok(Value::List(texts.into_iter().flatten().flat_map(stems).collect()))
            }
            _ => Err(value.is_not("text or a list")),
        }),
    };
    frame.put(&format!("{name}_porter"), stems.or_typed(Type::Json));
}

/// Of each run of ASCII letters, in lower case.
fn stems(text: &str) -> impl Iterator<Item = Value<'static>> {
    let words = text.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    words.map(|word| stem(word.to_ascii_lowercase()).into())
}

/// Wrangler runs Porter's own program, which departs from his paper in short words, `-logi` and `-bli`.
fn stem(word: String) -> String {
    if word.len() <= 2 {
        return word;
    }
    let stem = english_porter(&word);
    let is_vowel = |letter: char| "aeiouy".contains(letter);
    let has_syllable = |root: &&str| root.find(is_vowel).is_some_and(|at| !root[at..].chars().all(is_vowel));
    match ["logi", "bli"].map(|ending| stem.strip_suffix(ending).filter(has_syllable)) {
        [Some(root), _] => format!("{root}log"),
        [_, Some(root)] => english_porter(&format!("{root}ble")).into_owned(),
        _ => stem.into_owned(),
    }
}
