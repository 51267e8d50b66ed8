//! "Did you mean …?" for a name that is not known.

const MAX_LISTED: usize = 40;
const MAX_QUOTED_CHARS: usize = 200;
/// A candidate with a lower score is not suggested.
const LEAST_SCORE: f64 = 0.5;
/// A name that contains another scores higher only if both are this long, since shorter ones match by
/// chance.
const SHORTEST_PART: usize = 3;

/// Says that `name` is no known `what`, suggests the closest known name, and lists the known ones.
pub fn not_among<S: AsRef<str>>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = S>,
) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let name: String = name.chars().take(MAX_QUOTED_CHARS).collect();
    let mut text = format!("unknown {what} `{name}`");
    if known.is_empty() {
        return text + " (there are none)";
    }
    if let Some(closest) = closest(&name, &known) {
        text += &format!("; did you mean `{closest}`?");
    }

    let listed: Vec<_> = known.iter().take(MAX_LISTED).map(AsRef::as_ref).collect();
    text += &format!("\n  known: {}", listed.join(", "));
    if known.len() > MAX_LISTED {
        text += &format!(" and {} more", known.len() - MAX_LISTED);
    }
    text
}

/// The known name that `name` is most likely a misspelling of. Among equally likely ones, the first wins.
pub fn closest<'a, S: AsRef<str>>(name: &str, known: &'a [S]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let mut best = None;
    let mut best_score = 0.0;
    for candidate in known.iter().map(AsRef::as_ref) {
        let score = score(&name, candidate);
        if score >= LEAST_SCORE && score > best_score {
            best = Some(candidate);
            best_score = score;
        }
    }
    best
}

/// How likely it is that the lower-case `name` means `candidate`, from 0 to 2.
fn score(name: &str, candidate: &str) -> f64 {
    let candidate: String = candidate
        .to_lowercase()
        .chars()
        .take(MAX_QUOTED_CHARS)
        .collect();
    let mut score = strsim::normalized_damerau_levenshtein(name, &candidate);

    let are_long_enough = name.len().min(candidate.len()) >= SHORTEST_PART;
    if are_long_enough && (candidate.contains(name) || name.contains(&candidate)) {
        score = 0.5 + score / 2.0;
    }

    // By its letters alone, `emulated:v100` is nearer to `emulated:a100` than to `emulated:tesla-v100`.
    let has_several_words = words(name).nth(1).is_some();
    if has_several_words && words(name).all(|word| words(&candidate).any(|own| own == word)) {
        score += 1.0;
    }
    score
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|letter: char| !letter.is_alphanumeric())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_all_of_the_words_beats_one_with_more_of_the_letters() {
        let known = ["emulated:a100", "emulated:tesla-v100"];
        assert_eq!(
            closest("emulated:v100", &known),
            Some("emulated:tesla-v100")
        );
        assert_eq!(closest("shuffle", &known), None);
    }
}
