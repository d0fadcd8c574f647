//! Follows the views and synonyms that a script creates.

use super::dialect::is_among;
use super::split::WrittenStatement;

/// Returns the words that may name the view that a statement creates: its schema's name looks like its own.
fn view_names(statement: &WrittenStatement) -> impl Iterator<Item = &String> {
    let is_definition = is_among(statement.first_word(), "create alter");
    let header = statement.words.iter().take_while(move |word| is_definition && !is_among(word, "as for"));
    let named = header.skip_while(|word| !is_among(word, "view synonym")).skip(1);
    named.filter(|word| !is_among(word, "if not exists")).take(2)
}

/// Returns the names of the views that may read `table`, directly or through each other.
pub fn reading<'s>(table: &str, statements: impl Iterator<Item = &'s WrittenStatement> + Clone) -> Vec<&'s String> {
    let mut views: Vec<&String> = Vec::new();
    loop {
        let reads =
            |statement: &&WrittenStatement| statement.words.iter().any(|word| word == table || views.contains(&word));
        let found = statements.clone().filter(reads).flat_map(view_names).find(|name| !views.contains(name));
        match found {
            Some(name) => views.push(name),
            None => return views,
        }
    }
}
