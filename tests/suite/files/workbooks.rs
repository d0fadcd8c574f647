//! A subtotal or a merged cell is read rightly, or refused with its cell.

use rust_xlsxwriter::{Format, Formula};
use serde_json::json;

use crate::formats::{preview, read, workbook};

/// Builds a sheet from rows such as `North,Ulm,5`. `merged` has each range's first and last row and column, from 0.
fn sheet(rows: &[&str], merged: &[(u32, u16, u32, u16)]) -> Vec<u8> {
    workbook(|book| {
        let sheet = book.add_worksheet();
        for (top, left, bottom, right) in merged {
            sheet.merge_range(*top, *left, *bottom, *right, "", &Format::new()).unwrap();
        }
        for (row, cells) in (0..).zip(rows) {
            for (column, cell) in (0..).zip(cells.split(',')) {
                match cell.parse::<f64>() {
                    Ok(number) => sheet.write(row, column, number),
                    _ if cell.starts_with('=') => {
                        sheet.write(row, column, Formula::new(cell.replace(';', ",")).set_result("99"))
                    }
                    _ => sheet.write(row, column, cell),
                }
                .unwrap();
            }
        }
    })
}

const HEADER: &str = "region,town,amount";

#[test]
fn subtotals_are_refused_until_the_table_says_what_to_do() {
    let data = json!([["North", "Kiel", 5], ["North", "Husum", 6], ["South", "Ulm", 7]]);
    for subtotal in ["North Total,,11", "Subtotal,,12", "North,,11", ",,=SUM(C2:C3)", "x,y,=SUBTOTAL(9;C2:C3)"] {
        let book = sheet(&[HEADER, "North,Kiel,5", "North,Husum,6", subtotal, "South,Ulm,7", "Grand Total,,18"], &[]);
        preview("a.xlsx", &book, "skip_footer: total").exited(1).says("a.xlsx:4").says("cell C4").says("subtotals");
        assert_eq!(read("a.xlsx", &book, "subtotals: skip")["rows"], data, "{subtotal}");
        assert_eq!(read("a.xlsx", &book, "subtotals: keep")["rows"].as_array().unwrap().len(), 5);
    }
}

#[test]
fn rows_that_only_resemble_subtotals_are_data() {
    let rows = [
        HEADER,
        "North,Kiel,1",
        "North,Husum,2",
        "South,,3",
        "Total Oil,Paris,4",
        "East,Jena,=SUM(A6:B6)",
        "West,Trier,8",
    ];
    assert_eq!(read("a.xlsx", sheet(&rows, &[]), "")["rows"].as_array().unwrap().len(), 6);
}

#[test]
fn a_sum_in_the_last_row_is_a_total() {
    let book = sheet(&[HEADER, "North,Kiel,5", "South,Ulm,7", ",,=SUM(C2:C3)"], &[]);
    preview("a.xlsx", &book, "").exited(1).says("a.xlsx:4").says("skip_footer: total");
    for (options, count) in [("skip_footer: total", 2), ("skip_footer: 0", 3)] {
        assert_eq!(read("a.xlsx", &book, options)["rows"].as_array().unwrap().len(), count);
    }
}

#[test]
fn a_name_that_is_merged_down_holds_for_each_row() {
    let rows = ["Sales of May", "", HEADER, "North,Kiel,5", ",Husum,6", ",Ulm,7"];
    let expected = json!([["North", "Kiel", 5], ["North", "Husum", 6], [null, "Ulm", 7]]);
    assert_eq!(read("a.xlsx", sheet(&rows, &[(0, 0, 0, 2), (3, 0, 4, 0)]), "")["rows"], expected);
}

#[test]
fn any_other_merged_cell_is_refused_by_name() {
    for (rows, merged, name) in [
        ([HEADER, "North,Kiel,5", "North,Husum", "South,Ulm,7"], (1, 2, 2, 2), "C2:C3"),
        ([HEADER, "North,Kiel,5", "The south", "South,Ulm,7"], (2, 0, 2, 2), "A3:C3"),
        (["place,,amount", "North,Kiel,5", "North,Husum,6", "South,Ulm,7"], (0, 0, 0, 1), "A1:B1"),
    ] {
        preview("a.xlsx", sheet(&rows, &[merged]), "").exited(1).says("merged cells").says(name);
    }
}
