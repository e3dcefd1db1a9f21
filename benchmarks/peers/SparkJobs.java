import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.explode;
import static org.apache.spark.sql.functions.split;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/** Spark's side of each benchmark. Small jobs use RDDs, which start sooner, and large ones DataFrames. */
public class SparkJobs {
    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("sort") || arguments[0].equals("words")) {
            withDataFrames(arguments[0], arguments[1], arguments[2]);
            return;
        }
        try (var spark = new JavaSparkContext()) {
            switch (arguments[0]) {
                case "count" -> count(spark, arguments[1]).collect().forEach(System.out::println);
                case "count-to" -> count(spark, arguments[1]).saveAsTextFile(arguments[2]);
                case "tasks" -> tasks(spark, Integer.parseInt(arguments[1]));
                case "idle" -> {
                    Thread.sleep(3000);
                    System.out.println(Files.readString(Path.of("/proc/self/status")));
                }
                default -> throw new IllegalArgumentException(arguments[0]);
            }
        }
    }

    private static JavaRDD<String> count(JavaSparkContext spark, String input) {
        return spark.textFile(input)
                .flatMap(line -> Arrays.asList(line.split(" ")).iterator())
                .filter(word -> !word.isEmpty())
                .mapToPair(word -> new Tuple2<>(word, 1))
                .reduceByKey(Integer::sum, 2)
                .map(count -> count._1() + "\t" + count._2());
    }

    /** Prints the seconds of the second such job in this JVM, and its count. */
    private static void tasks(JavaSparkContext spark, int tasks) {
        var numbers = spark.parallelize(IntStream.range(0, tasks).boxed().toList(), tasks);
        numbers.count();
        long began = System.nanoTime();
        long count = numbers.count();
        System.out.println((System.nanoTime() - began) / 1e9 + " " + count);
    }

    private static void withDataFrames(String job, String input, String output) {
        var spark = SparkSession.builder().config("spark.sql.shuffle.partitions", 8).getOrCreate();
        var lines = spark.read().text(input);
        // In a bucket, an earlier run leaves a marker for the output's folder, so the output is overwritten.
        if (job.equals("sort")) {
            lines.sort("value").write().mode("overwrite").text(output);
        } else {
            var counts = lines.select(explode(split(col("value"), " ")).as("word")).groupBy("word").count();
            counts.write().mode("overwrite").option("sep", "\t").csv(output);
        }
        spark.stop();
    }
}
