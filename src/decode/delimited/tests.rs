use super::*;
use crate::decode::text::count_lines;

/// Each row's line and cells, and each reject's line and record.
type Read = (Vec<(u64, Vec<Vec<u8>>)>, Vec<(u64, String)>);

fn contents(grid: &Grid) -> Read {
    let row = |row: usize| {
        (grid.rows[row].line, (0..grid.width).map(|column| grid.cell_text(row, column).to_vec()).collect())
    };
    (
        (0..grid.rows.len()).map(row).collect(),
        grid.rejects.iter().map(|reject| (reject.line, reject.record.clone())).collect(),
    )
}

fn read(text: &[u8], first_line: u64, shape: &Shape, fast: bool) -> Option<Read> {
    let chunk = Chunk { text: text.to_vec(), first_line, lines: 1, first: true, last: true };
    let mut rows = RowBuilder::new(&chunk, shape);
    if !fast {
        forgiving::split(text, first_line, &shape.dialect, &mut rows);
    } else if !fast::split(text, first_line, &shape.dialect, &mut rows) {
        return None;
    }
    Some(contents(&rows.finish(chunk.text)))
}

fn shape(delimiter: &str, escape: Option<u8>, skip_space: bool) -> Shape {
    Shape { dialect: Dialect { delimiter: delimiter.into(), quote: Some(b'"'), escape, skip_space }, width: 3 }
}

fn text_of(pieces: &[&str], most: usize, random: &mut fastrand::Rng) -> Vec<u8> {
    (0..random.usize(0..most)).flat_map(|_| random.choice(pieces).unwrap().bytes()).collect()
}

#[test]
fn the_fast_and_the_forgiving_reader_agree() {
    let pieces = [
        "a,",
        "word,",
        ",",
        "\"q,\",",
        "\"x\"\"y\",",
        "\"l\r\n\n\",",
        "\"\",",
        "z\n",
        "\"e\"\r\n",
        "\r",
        "\n",
        "a,b,c\n",
    ];
    let (shape, mut random, mut regular) = (shape(",", None, false), fastrand::Rng::with_seed(5), 0);
    for _ in 0..5000 {
        let mut text = text_of(&pieces, 60, &mut random);
        if random.bool() && !text.is_empty() {
            text.remove(random.usize(..text.len()));
        }
        if let Some(fast) = read(&text, 1, &shape, true) {
            assert_eq!(Some(fast), read(&text, 1, &shape, false), "{:?}", String::from_utf8_lossy(&text));
            regular += 1;
        }
    }
    assert!(regular > 2500, "only {regular} texts took the fast reader");
}

#[test]
fn cutting_at_a_boundary_changes_nothing_even_in_broken_text() {
    let pieces = ["a", "bc", ",", "|~|", "|", "\"", "\"\"", "\\", " ", "\n", "\n", "\r\n", ",\"", "\","];
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..30_000 {
        let shape = shape(random.choice([",", "|~|"]).unwrap(), random.bool().then_some(b'\\'), random.bool());
        let text = text_of(&pieces, 30, &mut random);
        let Some(cut) = boundary::last_record_end(&text[..random.usize(..=text.len())], &shape.dialect) else {
            continue;
        };
        let (mut rows, mut rejects) = read(&text[..cut], 1, &shape, false).unwrap();
        let rest = read(&text[cut..], 1 + count_lines(&text[..cut]), &shape, false).unwrap();
        rows.extend(rest.0);
        rejects.extend(rest.1);
        assert_eq!(
            Some((rows, rejects)),
            read(&text, 1, &shape, false),
            "{:?} at {cut}, {:?}",
            String::from_utf8_lossy(&text),
            shape.dialect
        );
    }
}
