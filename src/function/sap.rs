//! Functions for the way SAP's tables keep dates, times and numbers: as text.

use super::Library;

pub fn define(library: &mut Library) {
    library.formula(
        "sap_date(text) date",
        "cast(checked(case when a ~ '^[0-9]{8}$' and a <> '00000000' then a
            when a ~ '[^0 ]' then 'not a date in YYYYMMDD: ' || a end) as date)",
    );
    library.formula(
        "sap_time(text) time",
        "case when a ~ '[^ ]' then make_time(
            cast(checked(case when a ~ '^[0-2][0-9][0-5][0-9][0-5][0-9]$' then slice(a, 1, 2)
                else 'not a time in HHMMSS: ' || a end) as integer),
            cast(checked(slice(a, 3, 2)) as integer),
            cast(checked(slice(a, 5, 2)) as integer)) end",
    );
    library.formula(
        "alpha_in(text, integer) text",
        "case when a <> '' and a !~ '[^0-9]' and length(a) < b then lpad(a, b, '0') when b is not null then a end",
    );
    library.formula(
        "alpha_out(text) text",
        "case when a = '' or a ~ '[^0-9]' then a when a !~ '[^0]' then '0' else ltrim(a, '0') end",
    );
}
