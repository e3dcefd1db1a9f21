import java.io.File;
import java.io.FileOutputStream;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.compress.CompressionCodecFactory;

/** Compresses a file with Hadoop's own codecs, which the other arguments' suffixes choose. */
public class Compress {
    public static void main(String[] arguments) throws Exception {
        byte[] content = Files.readAllBytes(new File(arguments[0]).toPath());
        var codecs = new CompressionCodecFactory(new Configuration());
        for (int index = 1; index < arguments.length; index++) {
            var codec = codecs.getCodec(new org.apache.hadoop.fs.Path(arguments[index]));
            try (var output = codec.createOutputStream(new FileOutputStream(arguments[index]))) {
                // Small writes make a block of one chunk, and a large one makes a block of several.
                output.write(content, 0, 10);
                output.write(content, 10, content.length - 10);
            }
        }
    }
}
