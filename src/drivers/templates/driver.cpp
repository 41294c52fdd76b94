// Calls a C++ candidate of a problem with a signature. `rules::calls::tokens` describes the input and the output.
#include <bits/stdc++.h>
using namespace std;

// @if lacks ListNode
struct ListNode {
  int val;
  ListNode *next;
  ListNode(int val = 0, ListNode *next = nullptr) : val(val), next(next) {}
};
// @end
// @if lacks TreeNode
struct TreeNode {
  int val;
  TreeNode *left, *right;
  TreeNode(int val = 0, TreeNode *left = nullptr, TreeNode *right = nullptr) : val(val), left(left), right(right) {}
};
// @end

// This comes before the candidate, so that the candidate's macros do not affect it.
struct JudgedDriver {
  string input, output;
  char *at;
  FILE *result;
  unordered_set<const void *> above;

  JudgedDriver() : result(fopen("@RESULT@", "w")) {
    char block[1 << 16];
    while (size_t size = fread(block, 1, sizeof block, stdin)) input.append(block, size);
    at = &input[0];
  }

  long long number() { return strtoll(at, &at, 10); }
  static int digit(char hex) { return hex <= '9' ? hex - '0' : hex - 'a' + 10; }

  void get(int &value) { value = number(); }
  void get(long long &value) { value = number(); }
  void get(bool &value) { value = number(); }
  void get(char &value) { value = number(); }
  void get(double &value) { value = strtod(at, &at); }
  void get(string &value) {
    for (at = strchr(at, 'x') + 1; *at != ' '; at += 2) value += char(digit(at[0]) * 16 + digit(at[1]));
  }
  template <class Item> void get(vector<Item> &items) {
    long long left = number();
    for (items.reserve(left); left > 0; left--) items.push_back(take<Item>());
  }
  template <class Node> auto get(Node *&head) -> decltype(void(head->next)) {
    Node **end = &head;
    for (long long left = number(); left > 0; left--, end = &(*end)->next) *end = new Node(take<int>());
    *end = nullptr;
  }
  template <class Node> auto get(Node *&node) -> decltype(void(node->left)) {
    at += *at == ' ';
    if (*at == 'n') {
      at++;
      node = nullptr;
      return;
    }
    node = new Node(take<int>());
    get(node->left);
    get(node->right);
  }
  template <class Value> Value take() {
    Value value = Value();
    get(value);
    return value;
  }

  void put(long long value) { output += to_string(value) + ' '; }
  void put(int value) { put((long long)value); }
  void put(bool value) { put((long long)value); }
  void put(char value) { put((long long)(unsigned char)value); }
  void put(double value) {
    char text[40];
    snprintf(text, sizeof text, "%.17g ", value);
    output += text;
  }
  void put(const string &value) {
    output += 'x';
    for (unsigned char byte : value) (output += "0123456789abcdef"[byte >> 4]) += "0123456789abcdef"[byte & 15];
    output += ' ';
  }
  template <class Item> void put(const vector<Item> &items) {
    put((long long)items.size());
    for (const Item &item : items) put(item);
  }
  template <class Node> auto put(Node *node) -> decltype(void(node->next)) {
    vector<int> values;
    for (Node *slow = node; node; node = node->next) {
      values.push_back(node->val);
      if (values.size() % 2 == 0) slow = slow->next;
      if (node->next == slow) fail("a list with a cycle");
    }
    put(values);
  }
  template <class Node> auto put(Node *node) -> decltype(void(node->left)) {
    if (!node) {
      output += "n ";
      return;
    }
    // A subtree may appear twice, but not below itself.
    if (!above.insert(node).second) fail("a tree with a cycle");
    put(node->val);
    put(node->left);
    put(node->right);
    above.erase(node);
  }

  void fail(const string &what) {
    output = "! ";
    put(what);
    finish();
  }
  void finish() {
    output += "end";
    fwrite(output.data(), 1, output.size(), result);
    exit(fclose(result) != 0);
  }
};
typedef int JudgedInt;
typedef long long JudgedLong;
typedef double JudgedFloat;
static JudgedDriver judged_driver;

#define main judged_unused_main
#include "solution.cpp"
#undef main
// Without this, a missing semicolon after the candidate's class would be an error on a line of the driver.
;

JudgedInt main() {
@CALLS@
  judged_driver.finish();
}
