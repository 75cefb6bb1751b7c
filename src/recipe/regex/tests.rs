use super::*;

fn replaced(source: &str, text: &str, with: &str) -> Result<String, String> {
    let (regex, mut out) = (JavaRegex::new(source)?, String::new());
    regex.replace(text, &Replacement::parse(with, &regex)?, 0..usize::MAX, &mut out).map(|()| out)
}

#[test]
fn matches_what_java_matches() {
    for (source, text, expected) in [
        (r"\d+", "1٢3", "<1>٢<3>"),
        (r"\w+", "né_e", "<n>é<_e>"),
        (r"(?U)\w+", "né_e", "<né_e>"),
        (r"\s", " \u{a0}", "< >\u{a0}"),
        ("(?i)éa", "éA ÉA", "<éA> ÉA"),
        ("(?iu)éa", "éA ÉA", "<éA> <ÉA>"),
        ("(?i)[^a-c]", "aBd", "aB<d>"),
        ("(a(?i)b)c", "aBc aBC", "<aBc> aBC"),
        (r"\Qa.b\E+", "a.bb axb", "<a.bb> axb"),
        (r"[\p{Alpha}&&[^b]]+", "abcé", "<a>b<c>é"),
        (r"\p{InCombiningDiacriticalMarks}", "e\u{301}", "e<\u{301}>"),
        ("[[:alpha:]]", "ab:", "<a>b<:>"),
        (".+", "a\rb\u{2028}", "<a>\r<b>\u{2028}"),
        ("a$", "a\r\n", "<a>\r\n"),
        ("a$", "a\n\n", "a\n\n"),
        ("(?m)^", "a\r\nb\n", "<>a\r\n<>b\n"),
        ("b*", "abc", "<>a<b><>c<>"),
        (r"(?<=\d)(?<x>[a-z])\k<x>\1", "1aaa bbb", "1<aaa> bbb"),
        (r"\<\0101\x42\u0043\h", "<ABC ", "<<ABC >"),
        ("(?x) a + # many\n b", "aab", "<aab>"),
        ("a*+a", "aaa", "aaa"),
    ] {
        assert_eq!(replaced(source, text, "<$0>").as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn splits_as_java_splits() {
    let mut pieces = Vec::new();
    for (source, text, expected) in
        [(",", ",a,,b,,", &["", "a", "", "b"][..]), (",", "", &[""]), (",", ",,", &[]), ("", "aé", &["a", "é"])]
    {
        JavaRegex::new(source).unwrap().split(text, &mut pieces).unwrap();
        assert_eq!(pieces, expected, "{text}");
    }
}

#[test]
fn a_replacement_takes_the_longest_group_number_that_exists() {
    assert_eq!(replaced("(?<n>a)(x)?", "a", r"$11$2${n}\$&").as_deref(), Ok("a1a$&"));
    assert!(replaced("a", "a", "$1").unwrap_err().contains(r"`\$`"));
}

#[test]
fn endless_backtracking_and_growth_are_errors() {
    assert!(replaced(r"(a*)*\1b(?<!c)", &("a".repeat(60) + "cb"), "").unwrap_err().contains("limit"));
    assert!(replaced("a", &"a".repeat(1000), &"b".repeat(40_000)).unwrap_err().contains("limit"));
}

/// An empty look-ahead forces the backtracking engine, and a group rules out the shortcuts.
#[test]
fn every_engine_gives_the_same_matches() {
    let mut random = fastrand::Rng::with_seed(4);
    let parts = [
        "a", "b", "é", ",", ".", r"\d", r"\W", r"\s", "[^a]", "[a-c1]", "+", "+", "?", "|", "$", "^", "(?i)", "(a|B)",
        "[", ")", "{2}", r"\", r"\Q.\E", r"\b",
    ];
    let mut compared = 0;
    for _ in 0..400 {
        let source: String = (0..random.usize(1..4)).map(|_| random.choice(parts).unwrap()).collect();
        let Ok(plain) = JavaRegex::new(&source) else { continue };
        let others = ["({})", "(?:{})(?=|x)"].map(|form| JavaRegex::new(&form.replace("{}", &source)).unwrap());
        for _ in 0..10 {
            let text: String = (0..random.usize(..8))
                .map(|_| random.choice("aaAbé😀1, .\n".chars().collect::<Vec<_>>()).unwrap())
                .collect();
            let spans = |regex: &JavaRegex| {
                let mut from = 0;
                std::iter::from_fn(|| regex.find_next(&text, &mut from, None).unwrap()).collect::<Vec<_>>()
            };
            others.iter().for_each(|other| assert_eq!(spans(other), spans(&plain), "{source} on {text:?}"));
            compared += 1;
        }
    }
    assert!(compared > 1500);
}
