// Calls a Java candidate of a problem with a signature. `rules::calls::tokens` describes the input and the output.
// LeetCode uses arrays in some problems and lists in others, so the candidate's own declarations decide which it gets.
import java.lang.reflect.*;

// @if lacks ListNode
class ListNode {
    int val;
    ListNode next;
    ListNode() {}
    ListNode(int val) { this.val = val; }
    ListNode(int val, ListNode next) { this.val = val; this.next = next; }
}
// @end
// @if lacks TreeNode
class TreeNode {
    int val;
    TreeNode left, right;
    TreeNode() {}
    TreeNode(int val) { this.val = val; }
    TreeNode(int val, TreeNode left, TreeNode right) { this.val = val; this.left = left; this.right = right; }
}
// @end

public class JudgedDriver {
    // For each callable: its name, its result's type or nothing, and the types of its parameters.
    static final String[][] CALLABLES = { @CALLABLES@ };
    static final int RESULT_IN = @RESULT_IN@;
    static final StringBuilder output = new StringBuilder();
    static final java.util.Set<Object> above = java.util.Collections.newSetFromMap(new java.util.IdentityHashMap<>());
    static String input;
    static int position;

    static class Invalid extends Exception {
        Invalid(String what) { super(what); }
    }

    static String token() {
        int start = position;
        position = input.indexOf(' ', start) + 1;
        return input.substring(start, position - 1);
    }

    static String itemOf(String kind) { return kind.substring(5, kind.length() - 1); }

    static Class<?> raw(java.lang.reflect.Type type) {
        if (type instanceof GenericArrayType) return Array.newInstance(raw(((GenericArrayType) type).getGenericComponentType()), 0).getClass();
        if (type instanceof WildcardType) return raw(((WildcardType) type).getUpperBounds()[0]);
        return type instanceof ParameterizedType ? (Class<?>) ((ParameterizedType) type).getRawType() : type instanceof Class ? (Class<?>) type : Object.class;
    }

    static java.lang.reflect.Type itemOf(java.lang.reflect.Type type) {
        if (type instanceof GenericArrayType) return ((GenericArrayType) type).getGenericComponentType();
        if (type instanceof ParameterizedType) return ((ParameterizedType) type).getActualTypeArguments()[0];
        return raw(type).isArray() ? raw(type).getComponentType() : Object.class;
    }

    static boolean fits(String kind, java.lang.reflect.Type type) {
        Class<?> raw = raw(type);
        if (kind.startsWith("list[")) return (raw.isArray() || raw.isAssignableFrom(java.util.ArrayList.class)) && fits(itemOf(kind), itemOf(type));
        String name = raw.getSimpleName().toLowerCase(), wanted = kind.equals("float") ? "double" : kind.toLowerCase();
        return raw == Object.class || name.startsWith(wanted) || kind.equals("int") && name.equals("long");
    }

    static Object read(String kind, java.lang.reflect.Type type) {
        String token = token();
        if (kind.startsWith("list[")) {
            int length = Integer.parseInt(token);
            String item = itemOf(kind);
            java.lang.reflect.Type itemType = itemOf(type);
            Object[] items = new Object[length];
            for (int index = 0; index < length; index++) items[index] = read(item, itemType);
            if (!raw(type).isArray()) return new java.util.ArrayList<>(java.util.Arrays.asList(items));
            Object array = Array.newInstance(raw(itemType), length);
            for (int index = 0; index < length; index++) Array.set(array, index, items[index]);
            return array;
        }
        switch (kind) {
            case "long": return Long.valueOf(token);
            case "float": return Double.valueOf(token);
            case "bool": return token.equals("1");
            case "char": return (char) Integer.parseInt(token);
            case "string":
                byte[] bytes = new byte[token.length() / 2];
                for (int index = 0; index < bytes.length; index++) {
                    bytes[index] = (byte) (Character.digit(token.charAt(2 * index + 1), 16) * 16 + Character.digit(token.charAt(2 * index + 2), 16));
                }
                return new String(bytes, java.nio.charset.StandardCharsets.UTF_8);
            // @if uses ListNode
            case "ListNode":
                ListNode before = new ListNode(0), last = before;
                for (int left = Integer.parseInt(token); left > 0; left--) last = last.next = new ListNode(Integer.parseInt(token()));
                return before.next;
            // @end
            // @if uses TreeNode
            case "TreeNode":
                if (token.equals("n")) return null;
                TreeNode node = new TreeNode(Integer.parseInt(token));
                node.left = (TreeNode) read(kind, type);
                node.right = (TreeNode) read(kind, type);
                return node;
            // @end
            default:
                if (type == Long.class) return Long.valueOf(token);
                return Integer.valueOf(token);
        }
    }

    static void write(String kind, Object value) throws Invalid {
        if (kind.startsWith("list[") && value != null && (value instanceof java.util.Collection || value.getClass().isArray())) {
            Object array = value instanceof java.util.Collection ? ((java.util.Collection<?>) value).toArray() : value;
            String item = itemOf(kind);
            output.append(Array.getLength(array)).append(' ');
            for (int index = 0; index < Array.getLength(array); index++) write(item, Array.get(array, index));
        // @if uses ListNode
        } else if (kind.equals("ListNode") && (value == null || value instanceof ListNode)) {
            java.util.List<Integer> values = new java.util.ArrayList<>();
            for (ListNode node = (ListNode) value, slow = node; node != null; node = node.next) {
                values.add(node.val);
                if (values.size() % 2 == 0) slow = slow.next;
                if (node.next == slow) throw new Invalid("a list with a cycle");
            }
            write("list[int]", values);
        // @end
        // @if uses TreeNode
        } else if (kind.equals("TreeNode") && value == null) {
            output.append("n ");
        } else if (kind.equals("TreeNode") && value instanceof TreeNode) {
            TreeNode node = (TreeNode) value;
            // A subtree may appear twice, but not below itself.
            if (!above.add(node)) throw new Invalid("a tree with a cycle");
            output.append(node.val).append(' ');
            write(kind, node.left);
            write(kind, node.right);
            above.remove(node);
        // @end
        } else if (value instanceof Number && (kind.equals("int") || kind.equals("long") || kind.equals("float"))) {
            output.append(value).append(' ');
        } else if (kind.equals("bool") && value instanceof Boolean) {
            output.append((Boolean) value ? "1 " : "0 ");
        } else if (kind.equals("char") && value instanceof Character) {
            output.append((int) (Character) value).append(' ');
        } else if (kind.equals("string") && value instanceof String) {
            output.append('x');
            for (byte each : ((String) value).getBytes(java.nio.charset.StandardCharsets.UTF_8)) {
                output.append(Character.forDigit(each >> 4 & 15, 16)).append(Character.forDigit(each & 15, 16));
            }
            output.append(' ');
        } else {
            throw new Invalid(String.valueOf(value).concat(", which is not of the type ").concat(kind));
        }
    }

    // Of several overloads that fit, a public one is taken.
    static <Found extends Executable> Found find(Found[] declared, String[] callable) throws NoSuchMethodException {
        Found found = null;
        for (Found each : declared) {
            java.lang.reflect.Type[] types = each.getGenericParameterTypes();
            boolean fits = each.getName().equals(callable[0]) && types.length == callable.length - 2;
            for (int index = 0; fits && index < types.length; index++) fits = fits(callable[index + 2], types[index]);
            if (fits && (found == null || Modifier.isPublic(each.getModifiers()))) found = each;
        }
        if (found == null) {
            throw new NoSuchMethodException(callable[0] + "(" + String.join(", ", java.util.Arrays.copyOfRange(callable, 2, callable.length)) + ")");
        }
        found.setAccessible(true);
        return found;
    }

    static Object[] arguments(Executable target, String[] callable) {
        java.lang.reflect.Type[] types = target.getGenericParameterTypes();
        Object[] values = new Object[types.length];
        for (int index = 0; index < types.length; index++) values[index] = read(callable[index + 2], types[index]);
        return values;
    }

    static void call(Method method, Object owner, String[] callable) throws Exception {
        Object[] values = arguments(method, callable);
        Object returned = method.invoke(owner, values);
        if (!callable[1].isEmpty()) write(callable[1], returned);
        if (RESULT_IN >= 0) write(callable[RESULT_IN + 2], values[RESULT_IN]);
    }

    static void run(Class<?> owner) throws Exception {
        if (CALLABLES.length == 1) {
            Object solution = find(owner.getDeclaredConstructors(), new String[] {"Solution", ""}).newInstance();
            call(find(owner.getDeclaredMethods(), CALLABLES[0]), solution, CALLABLES[0]);
            return;
        }
        Constructor<?> constructor = find(owner.getDeclaredConstructors(), CALLABLES[0]);
        Object instance = constructor.newInstance(arguments(constructor, CALLABLES[0]));
        Method[] methods = new Method[CALLABLES.length];
        for (int left = Integer.parseInt(token()); left > 0; left--) {
            int index = Integer.parseInt(token()) + 1;
            if (methods[index] == null) {
                java.util.List<Method> known = new java.util.ArrayList<>(java.util.Arrays.asList(owner.getMethods()));
                known.addAll(java.util.Arrays.asList(owner.getDeclaredMethods()));
                methods[index] = find(known.toArray(new Method[0]), CALLABLES[index]);
            }
            call(methods[index], instance, CALLABLES[index]);
        }
    }

    public static void main(String[] unused) throws Throwable {
        input = new String(System.in.readAllBytes(), java.nio.charset.StandardCharsets.ISO_8859_1);
        try {
            run(@OWNER@.class);
        } catch (InvocationTargetException error) {
            throw error.getCause();
        } catch (Invalid invalid) {
            output.replace(0, output.length(), "! ");
            write("string", invalid.getMessage());
        }
        try (java.io.FileOutputStream result = new java.io.FileOutputStream("@RESULT@")) {
            result.write(output.append("end").toString().getBytes(java.nio.charset.StandardCharsets.ISO_8859_1));
        }
    }
}
