/** In a jar of its own, for `-C`. */
public class Words {
    public static String[] of(String line) {
        if (line.equals("poison")) {
            throw new IllegalStateException("a poisoned line");
        }
        return line.split(" ");
    }
}
