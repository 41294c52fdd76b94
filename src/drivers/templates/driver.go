// Calls a Go candidate of a problem with a signature. `rules::calls::tokens` describes the input and the output.
// Every name here starts with "judged", because the candidate is in the same package.
package main

import (
	judgedBytes "bytes"
	judgedHex "encoding/hex"
	judgedIO "io"
	judgedOS "os"
	judgedReflect "reflect"
	judgedStrconv "strconv"
)

// @if lacks ListNode
type ListNode struct {
	Val  int
	Next *ListNode
}

// @end
// @if lacks TreeNode
type TreeNode struct {
	Val   int
	Left  *TreeNode
	Right *TreeNode
}

// @end

var judgedInput, _ = judgedIO.ReadAll(judgedOS.Stdin)
var judgedOutput judgedBytes.Buffer
var judgedAbove = map[uintptr]bool{}

func judgedToken() string {
	end := judgedBytes.IndexByte(judgedInput, ' ')
	token := judgedInput[:end]
	judgedInput = judgedInput[end+1:]
	return string(token)
}

func judgedNumber(token string) int64 {
	number, _ := judgedStrconv.ParseInt(token, 10, 64)
	return number
}

func judgedIsList(pointer judgedReflect.Type) bool {
	return pointer.Elem().Name() == "ListNode"
}

func judgedRead(pointer interface{}) {
	judgedFill(judgedReflect.ValueOf(pointer).Elem())
}

func judgedFill(value judgedReflect.Value) {
	token := judgedToken()
	switch value.Kind() {
	case judgedReflect.Slice:
		length := int(judgedNumber(token))
		value.Set(judgedReflect.MakeSlice(value.Type(), length, length))
		for index := 0; index < length; index++ {
			judgedFill(value.Index(index))
		}
	case judgedReflect.Ptr:
		if judgedIsList(value.Type()) {
			for left := judgedNumber(token); left > 0; left-- {
				value.Set(judgedReflect.New(value.Type().Elem()))
				judgedFill(value.Elem().FieldByName("Val"))
				value = value.Elem().FieldByName("Next")
			}
		} else if token != "n" {
			value.Set(judgedReflect.New(value.Type().Elem()))
			value.Elem().FieldByName("Val").SetInt(judgedNumber(token))
			judgedFill(value.Elem().FieldByName("Left"))
			judgedFill(value.Elem().FieldByName("Right"))
		}
	case judgedReflect.String:
		text, _ := judgedHex.DecodeString(token[1:])
		value.SetString(string(text))
	case judgedReflect.Float64:
		number, _ := judgedStrconv.ParseFloat(token, 64)
		value.SetFloat(number)
	case judgedReflect.Bool:
		value.SetBool(token == "1")
	case judgedReflect.Uint8:
		value.SetUint(uint64(judgedNumber(token)))
	default:
		value.SetInt(judgedNumber(token))
	}
}

func judgedWrite(value interface{}) {
	judgedPut(judgedReflect.ValueOf(value))
}

func judgedPut(value judgedReflect.Value) {
	switch value.Kind() {
	case judgedReflect.Slice:
		judgedWrite(value.Len())
		for index := 0; index < value.Len(); index++ {
			judgedPut(value.Index(index))
		}
	case judgedReflect.Ptr:
		if judgedIsList(value.Type()) {
			judgedPutList(value)
		} else {
			judgedPutTree(value)
		}
	case judgedReflect.String:
		judgedOutput.WriteString("x" + judgedHex.EncodeToString([]byte(value.String())))
	case judgedReflect.Float64:
		judgedOutput.WriteString(judgedStrconv.FormatFloat(value.Float(), 'g', -1, 64))
	case judgedReflect.Bool:
		if value.Bool() {
			judgedOutput.WriteByte('1')
		} else {
			judgedOutput.WriteByte('0')
		}
	case judgedReflect.Uint8:
		judgedOutput.WriteString(judgedStrconv.FormatUint(value.Uint(), 10))
	default:
		judgedOutput.WriteString(judgedStrconv.FormatInt(value.Int(), 10))
	}
	judgedOutput.WriteByte(' ')
}

func judgedPutList(node judgedReflect.Value) {
	values, seen := []int64{}, map[uintptr]bool{}
	for ; !node.IsNil(); node = node.Elem().FieldByName("Next") {
		if seen[node.Pointer()] {
			judgedFail("a list with a cycle")
		}
		seen[node.Pointer()] = true
		values = append(values, node.Elem().FieldByName("Val").Int())
	}
	judgedWrite(values)
}

func judgedPutTree(node judgedReflect.Value) {
	if node.IsNil() {
		judgedOutput.WriteByte('n')
		return
	}
	// A subtree may appear twice, but not below itself.
	if judgedAbove[node.Pointer()] {
		judgedFail("a tree with a cycle")
	}
	judgedAbove[node.Pointer()] = true
	for _, field := range [...]string{"Val", "Left", "Right"} {
		judgedPut(node.Elem().FieldByName(field))
	}
	delete(judgedAbove, node.Pointer())
}

func judgedFail(what string) {
	judgedOutput.Reset()
	judgedOutput.WriteString("! ")
	judgedWrite(what)
	judgedFinish()
}

func judgedFinish() {
	judgedOutput.WriteString("end")
	if err := judgedOS.WriteFile("@RESULT@", judgedOutput.Bytes(), 0600); err != nil {
		panic(err)
	}
	judgedOS.Exit(0)
}

func main() {
@CALLS@
	judgedFinish()
}
