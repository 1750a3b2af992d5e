// tsc finds undefined names, and knows which ones Node and browsers have.
module.exports = [require("@eslint/js").configs.recommended, { rules: { "no-undef": "off" } }];
