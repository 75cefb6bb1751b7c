//! Checks a barcode (EAN, UPC or GTIN) and pads it to 14 digits. With a second column, notes the verdict and rejects nothing.
//! argument barcode: text column
//! argument verdict: optional new column
//! example: check-gtin :ean

fn is_valid(code) {
    if code.len() !in [8, 12, 13, 14] {
        return false;
    }
    let sum = 0;
    for (digit, index) in code.chars() {
        if digit < '0' || digit > '9' {
            return false;
        }
        let weight = if (code.len() - index) % 2 == 0 { 3 } else { 1 };
        sum += weight * (digit.to_int() - '0'.to_int());
    }
    sum % 10 == 0
}

if row[barcode] == () {
    return;
}
let code = row[barcode].to_string();
code.trim();
let valid = is_valid(code);
if valid {
    row[barcode] = "000000".sub_string(0, 14 - code.len()) + code;
}
if verdict != () {
    row[verdict] = valid;
} else if !valid {
    throw `${code} is not a valid barcode`;
}
