package text

import "strings"

// Nearest returns the known name that name most likely stands for, or false if none is close.
// It ignores case, _ and -, and allows one typing error for every three characters of the known name.
func Nearest(name string, known []string) (string, bool) {
	name = Fold(name)
	best, least := "", 0
	for _, candidate := range known {
		folded, allowed := Fold(candidate), max(1, len(candidate)/3)
		if len(name) > len(folded)+allowed { // Too long to match, so a huge name costs no more than a short one.
			continue
		}
		if edits := distance(name, folded); edits <= allowed && (best == "" || edits < least) {
			best, least = candidate, edits
		}
	}
	return best, best != ""
}

// Fold gives the snake_case, kebab-case and camelCase forms of a name the same spelling.
func Fold(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), "-", ""))
}

// distance counts the insertions, deletions, changes and swaps of adjacent bytes that turn a into b.
func distance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, previous, row = previous, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := previous[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(change, previous[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
