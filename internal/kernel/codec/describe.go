package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"
)

var wordStart = regexp.MustCompile(`([a-z])([A-Z])|([A-Z])([A-Z][a-z])`)

// Describe lists the fields of a command as name=value, under their names in C. It leaves out
// those that are 0, and the pointers that only the library cares for. bytes gives the text of
// an array, or "" to leave that out too.
func Describe(command any, bytes func(name string, b []byte) string) string {
	var words []string
	for field, value := range reflect.ValueOf(command).Fields() {
		name := cmp.Or(field.Tag.Get("c"), strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}${3}_${2}${4}")))
		var text string
		switch {
		case !field.IsExported() || value.IsZero() || name == "response" || name == "uid" || name == "user_handle":
		case value.Kind() == reflect.Struct:
			words = append(words, Describe(value.Interface(), bytes))
		case value.Kind() == reflect.Array:
			text = bytes(name, Encode(value.Interface()))
		case value.Kind() == reflect.Uint64 || strings.Contains(name, "key") || strings.Contains(name, "qp_num"):
			text = fmt.Sprintf("%#x", value.Interface())
		default:
			text = fmt.Sprint(value.Interface())
		}
		if text != "" {
			words = append(words, name+"="+text)
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}
