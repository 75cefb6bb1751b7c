use super::*;

#[test]
fn parses_and_matches_what_it_formats() {
    let mut random = fastrand::Rng::with_seed(3);
    for text in ["yyyyMMddHHmmss", "d/M/yy h:mm:ss a", "EEE, dd MMMM yyyy'T'HH:mm:ssXXX", "yyyy-DDD HH.mm.ss.SSS"] {
        let pattern: Pattern = text.parse().unwrap();
        let regex = regex::Regex::new(&format!("^{}$", pattern.regex())).unwrap();
        for _ in 0..500 {
            let seconds = random.i64(0..3_000_000_000);
            let written = pattern
                .format(&jiff::Timestamp::from_second(seconds).unwrap().to_zoned_datetime(jiff::tz::TimeZone::UTC));
            assert_eq!(pattern.parse(written.as_bytes()).map(|moment| moment.seconds), Some(seconds), "{written}");
            assert!(regex.is_match(&written), "{written}");
        }
    }
}

#[test]
fn refuses_the_classic_slips_with_a_hint() {
    for (text, hint) in [("YYYY-MM-dd", "`yyyy`"), ("yyyy-MM-DD", "`dd`"), ("yyyy-mm-dd", "`MM`"), ("%Y", "yyyy")] {
        assert!(text.parse::<Pattern>().unwrap_err().contains(hint), "{text}");
    }
}

fn shown(moment: Option<crate::values::moment::Moment>) -> String {
    let mut out = Vec::new();
    moment.into_iter().for_each(|moment| crate::values::render::push_moment(moment, &mut out));
    String::from_utf8(out).unwrap()
}

#[test]
fn legacy_rules_are_lenient_but_invent_no_day() {
    let now = "2026-06-15T00:00:00Z".parse().unwrap();
    for (pattern, text, expected) in [
        ("yyyy-MM-dd", "2024-3- 009 and more", "2024-03-09T00:00:00Z"),
        ("yyyy-MM-dd", "2024-02-30", ""),
        ("yyyyMMdd", "2024039", "2024-03-09T00:00:00Z"),
        ("d MMM yy", "14 JUNE 46", "2046-06-14T00:00:00Z"),
        ("d MMMM yy", "16 jun 46", "1946-06-16T00:00:00Z"),
        ("d/M/yy", "1/2/1903", "1903-02-01T00:00:00Z"),
        ("HH:mm:ss.S", "01:02:03.5", "1970-01-01T01:02:03.005Z"),
        ("HH:mm", "25:00", ""),
        ("hh:mm", "14:30", "1970-01-01T14:30:00Z"),
        ("h:mm a z", "12:30 am PST", "1970-01-01T08:30:00Z"),
        ("HH Z", "12 +0100", "1970-01-01T11:00:00Z"),
        ("HHX", "12+05:30", "1970-01-01T06:30:00Z"),
        ("YYYY-ww-u", "2025-01-1", "2024-12-30T00:00:00Z"),
    ] {
        assert_eq!(shown(Pattern::legacy(pattern).unwrap().at(now).parse(text.as_bytes())), expected, "{text}");
    }
    assert_eq!(Pattern::legacy("yyyy").unwrap().parse_whole(b"2024 x"), None);
}

#[test]
fn modern_rules_need_widths_case_and_the_whole_text() {
    for (pattern, text, expected) in [
        ("dd MMM yy Hmm", "09 Mar 99 930", "2099-03-09T09:30:00"),
        ("dd MMM yy HH", "09 MAR 99 09", ""),
        ("dd MMM yy HH", "9 Mar 99 09", ""),
        ("yyyy-MM-dd HH[:mm][XXX]", "2024-03-09 07+01:00", "2024-03-09T07:00:00"),
        ("yyyy-MM-dd HH:mm VV", "2024-03-09 07:00 Asia/Tokyo", "2024-03-09T07:00:00"),
        ("yyyy-MM-dd HH:mm", "2024-03-09 07:00 ", ""),
        ("yyyy-MM-dd HH:mm", "2023-02-29 07:00", ""),
        ("yyyy-MM-dd hh:mm", "2024-03-09 07:00", ""),
        ("yyyy-MM-dd", "2024-03-09", ""),
        ("EEE yyyy-MM-dd H", "Mon 2024-03-09 1", ""),
        ("uuuu-D H:m:s.S", "2024-60 1:2:3.5", "2024-02-29T01:02:03.500"),
    ] {
        assert_eq!(shown(Pattern::modern(pattern).unwrap().parse_wall_clock(text.as_bytes())), expected, "{text}");
    }
}

#[test]
fn any_pattern_reads_alike_with_and_without_fixed_places() {
    let mut random = fastrand::Rng::with_seed(7);
    let parts = [
        "yyyy", "MM", "dd", "HH", "mm", "ss", "-", " ", "é", "'T'", "[", "]", "d", "yy", "SSS", "XXX", "z", "EEE", "w",
    ];
    let mut parsed = 0;
    for _ in 0..3000 {
        let start = random.choice(["dd/MM/yyyy", "yyyyMMdd", "yyyy-MM-dd HH", ""]).unwrap().to_owned();
        let text = (0..random.usize(..4)).fold(start, |text, _| text + random.choice(parts).unwrap());
        let Ok(writer) = Pattern::modern(&text) else { continue };
        let time = Timestamp::from_second(random.i64(0..4_000_000_000)).unwrap();
        let mut written = writer.format(&time.to_zoned_datetime(jiff::tz::TimeZone::UTC)).into_bytes();
        if !written.is_empty() && random.bool() {
            let at = random.usize(..written.len());
            written[at] = random.choice(*b"039 -\xff").unwrap();
        }
        for pattern in [Ok(writer), Pattern::legacy(&text), text.parse()].into_iter().flatten() {
            let moment = pattern.parse(&written);
            assert_eq!(Pattern { fixed: None, ..pattern }.parse(&written), moment, "{text}: {written:?}");
            parsed += usize::from(moment.is_some());
        }
    }
    assert!(parsed > 2000, "{parsed}");
}
